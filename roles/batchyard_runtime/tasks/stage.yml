---
- name: Look for the release
  ansible.builtin.stat:
    path: "{{ batchyard_runtime_release }}/.complete"
    get_attributes: false
    get_checksum: false
    get_mime: false
  register: batchyard_runtime_marker

- name: Install the release
  ansible.builtin.include_tasks: install.yml
  when: not batchyard_runtime_marker.stat.exists
