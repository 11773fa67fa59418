---
- name: Make the daemon's user
  ansible.builtin.import_tasks: ../../batchyard/tasks/users.yml
  vars:
    batchyard_users: ["{{ batchyard_user }}"]
  when: "'batchyard_dispatchers' not in group_names"

- name: Find the store
  ansible.builtin.include_tasks: ../../batchyard/tasks/database.yml
  when: batchyard_database_written.stat is not defined

- name: Give the daemon slurmdbd's URL, where only root and systemd can read it
  ansible.builtin.copy:
    content: "BATCHYARD_SLURM_DATABASE={{ batchyard_rollup_slurm_url | quote }}\n"
    dest: "{{ batchyard_slurm_file }}"
    mode: "0600"
  when: batchyard_rollup_slurm_url != ''
  no_log: true

- name: Note when that last changed
  ansible.builtin.stat:
    path: "{{ batchyard_slurm_file }}"
    get_checksum: false
  when: batchyard_rollup_slurm_url != ''
  register: batchyard_rollup_slurm_written

- name: Run the rollup daemon
  ansible.builtin.import_role:
    name: batchyard.cluster.batchyard_service
    rolespec_validate: false
  vars:
    batchyard_service_name: rollup
    batchyard_service_description: Batchyard rollup daemon
    batchyard_service_user: "{{ batchyard_user }}"
    batchyard_service_inputs:
      - "{{ batchyard_database_fingerprint }}"
      - "{{ batchyard_rollup_slurm_written.stat.mtime | default(0) | string }}"
    batchyard_service_arguments: >-
      {{ ['--metrics=' ~ batchyard_metrics_listen ~ ':' ~ batchyard_rollup_metrics_port]
         + ([] if batchyard_rollup_slurm_url else ['--own']) + batchyard_rollup_options }}
    batchyard_service_settings: "{{ batchyard_rollup_settings | combine(batchyard_rollup_unit) }}"
