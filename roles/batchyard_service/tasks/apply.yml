---
# The unit names the release and the daemon's other inputs, so it changes whenever a restart is due.
- name: Write the unit batchyard-{{ batchyard_service_name }}
  ansible.builtin.template:
    src: daemon.service.j2
    dest: /etc/systemd/system/batchyard-{{ batchyard_service_name }}.service
    mode: "0644"
  register: batchyard_service_unit

- name: Start batchyard-{{ batchyard_service_name }}
  ansible.builtin.systemd_service:
    name: batchyard-{{ batchyard_service_name }}.service
    enabled: true
    daemon_reload: "{{ batchyard_service_unit is changed }}"
    state: "{{ 'restarted' if batchyard_service_unit is changed else 'started' }}"
  when: not (ansible_check_mode and batchyard_service_unit is changed)
  register: batchyard_service_started

- name: Finish a restart that an earlier run left undone
  ansible.builtin.systemd_service:
    name: batchyard-{{ batchyard_service_name }}.service
    daemon_reload: true
    state: restarted
  when: batchyard_service_started.status.NeedDaemonReload | default('no') == 'yes'
