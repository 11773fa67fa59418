---
- name: Install the site
  ansible.builtin.import_playbook: batchyard.cluster.site
