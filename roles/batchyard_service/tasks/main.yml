---
- name: Bring up to date batchyard-{{ batchyard_service_name }}
  ansible.builtin.include_tasks: apply.yml
  when: >-
    batchyard_service_running is falsy
    or batchyard_service_running != lookup('ansible.builtin.template', 'daemon.service.j2')
