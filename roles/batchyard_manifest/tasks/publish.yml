---
- name: Apply the manifest
  ansible.builtin.command:
    cmd: "{{ batchyard_helper }} cluster.publish"
    stdin: "{{ {'manifest': batchyard_manifest_text, 'check': ansible_check_mode} | to_json }}"
  loop: "{{ groups.batchyard_dispatchers }}"
  delegate_to: "{{ item }}"
  run_once: true
  check_mode: false
  when: not ansible_check_mode or batchyard_manifest_deployed.content is defined
  register: batchyard_manifest_published
  changed_when: batchyard_manifest_published.rc == 0 and (batchyard_manifest_published.stdout | from_json).changed

- name: Restart the dispatchers for a change that needs it
  ansible.builtin.systemd_service:
    name: batchyard-dispatcher
    state: restarted
  loop: "{{ batchyard_manifest_published.results | select('changed') }}"
  loop_control:
    label: "{{ item.item }}"
  delegate_to: "{{ item.item }}"
  run_once: true
  when: (item.stdout | from_json).restart
