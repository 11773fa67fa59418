---
- name: Work out the manifest
  ansible.builtin.include_tasks: complete.yml
  when: batchyard_manifest_text is not defined
