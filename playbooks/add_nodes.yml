---
- name: Check
  ansible.builtin.import_playbook: plays/check.yml
  vars:
    batchyard_hosts: "{{ batchyard_add }}"

- name: Install
  ansible.builtin.import_playbook: plays/daemons.yml
  vars:
    batchyard_hosts: "{{ batchyard_add }}"
    batchyard_publish: true
