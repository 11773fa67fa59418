---
- name: Stage the release
  ansible.builtin.import_tasks: stage.yml

- name: Put the release in use, and remove those that nothing uses
  ansible.builtin.command:
    cmd: "{{ batchyard_runtime_helper }} releases.activate"
    stdin: "{{ batchyard_runtime_request | to_json }}"
  vars:
    batchyard_runtime_request:
      root: "{{ batchyard_root }}"
      links: "{{ batchyard_links }}"
      commands: "{{ batchyard_gateway_role != '' }}"
      shadow_slurm: "{{ batchyard_runtime_shadow_slurm | bool }}"
      upgrade: "{{ batchyard_runtime_upgrade | bool }}"
      check: "{{ ansible_check_mode }}"
  check_mode: false
  when: batchyard_runtime_usable
  register: batchyard_runtime_activated
  changed_when: batchyard_runtime_activated.rc == 0 and (batchyard_runtime_activated.stdout | from_json).changed
