---
- name: Install the operator
  ansible.builtin.import_playbook: batchyard.cluster.operator
