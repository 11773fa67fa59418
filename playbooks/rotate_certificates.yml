---
- name: Check
  ansible.builtin.import_playbook: plays/check.yml

- name: Give every daemon a new key and certificate
  ansible.builtin.import_playbook: plays/daemons.yml
  vars:
    batchyard_certificates_replace: true
