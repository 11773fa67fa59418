---
- name: Let only administrators and users with a job here log in
  ansible.builtin.command:
    cmd: "{{ batchyard_helper }} logins.guard"
    stdin: "{{ batchyard_containers_guard | to_json }}"
    removes: "{{ batchyard_root }}/current"
  check_mode: false
  register: batchyard_containers_guarded
  changed_when: '''"changed":false'' not in batchyard_containers_guarded.stdout'
  # Until the unit is written, this release may not be installed.
  when: not (ansible_check_mode and batchyard_service_unit is changed)
