---
- name: Let only administrators and users with a job here log in
  ansible.builtin.command:
    cmd: "{{ batchyard_helper }} logins.guard"
    stdin: "{{ batchyard_containers_guard | to_json }}"
  check_mode: false
  when: batchyard_runtime_usable
  register: batchyard_containers_guarded
  changed_when: batchyard_containers_guarded.rc == 0 and (batchyard_containers_guarded.stdout | from_json).changed
