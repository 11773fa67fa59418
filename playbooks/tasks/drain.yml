---
- name: Decide whether this node must be idle
  ansible.builtin.set_fact:
    batchyard_must_drain: >-
      {{ 'batchyard_nodes' in group_names and (batchyard_upgrade_drain | bool
         or batchyard_upgrade_interfaces.results | map(attribute='stdout', default='') | unique | length > 1) }}

- name: Drain, and wait for the jobs to end
  ansible.builtin.command:
    cmd: "{{ batchyard_helper }} cluster.drain"
    stdin: "{{ {'nodes': batchyard_draining, 'seconds': batchyard_drain_seconds} | to_json }}"
  vars:
    batchyard_draining: >-
      {{ ansible_play_batch | map('extract', hostvars) | selectattr('batchyard_must_drain') | map(attribute='inventory_hostname') }}
  delegate_to: "{{ batchyard_first_dispatcher }}"
  run_once: true
  when: batchyard_draining | length > 0
  changed_when: true
