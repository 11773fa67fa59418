---
- name: Check the manifest before any host changes
  hosts: "{{ batchyard_hosts | default('batchyard_*') }}"
  any_errors_fatal: "{{ batchyard_strict | default(false) }}"
  become: true
  gather_facts: false
  roles: [batchyard.cluster.batchyard_manifest]
