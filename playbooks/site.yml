---
- name: Check
  ansible.builtin.import_playbook: plays/check.yml

- name: Install PostgreSQL
  hosts: batchyard_database
  any_errors_fatal: true
  become: true
  gather_facts: false
  roles: [batchyard.cluster.batchyard_postgres]

- name: Install
  ansible.builtin.import_playbook: plays/daemons.yml
  vars:
    batchyard_publish: true
