---
# batchyard_daemons says which go, and batchyard_everything whether the runtime goes with them.
- name: Let users log in again
  ansible.builtin.include_tasks: ../../roles/batchyard_containers/tasks/unguard.yml
  when: "'batchyard_nodes' in group_names"

- name: Find the units
  ansible.builtin.find:
    paths: /etc/systemd/system
    patterns: "{{ batchyard_daemons | map('regex_replace', '^(.+)$', 'batchyard-\\1.service') }}"
  register: batchyard_units

- name: Stop the daemons
  ansible.builtin.systemd_service:
    name: "{{ item }}"
    enabled: false
    state: stopped
  loop: "{{ batchyard_units.files | default([]) | map(attribute='path') | map('basename') }}"

- name: End whatever is left of jobs
  ansible.builtin.systemd_service:
    name: batchyard.slice
    state: stopped
  when: "'batchyard_nodes' in group_names and batchyard_units.matched | default(0) > 0"

- name: Remove the links to the commands
  ansible.builtin.command:
    cmd: "{{ batchyard_helper }} releases.unlink"
    stdin: "{{ {'root': batchyard_root, 'links': batchyard_links} | to_json }}"
    removes: "{{ batchyard_root }}/current"
  when: batchyard_everything

- name: Remove the units, the daemons' keys and the releases
  ansible.builtin.command:
    argv: "{{ ['rm', '--recursive', '--force', '--one-file-system', '--verbose'] + batchyard_paths }}"
  vars:
    batchyard_paths: >-
      {{ batchyard_units.files | default([]) | map(attribute='path')
         + ([batchyard_folder ~ '/tls/'] | product(batchyard_daemons) | map('join'))
         + [batchyard_folder ~ '/spool']
         + ([batchyard_root ~ '/releases', batchyard_root ~ '/current', batchyard_folder ~ '/bin', batchyard_folder ~ '/run',
             batchyard_database_file, batchyard_slurm_file] if batchyard_everything else []) }}
  register: batchyard_removed
  changed_when: batchyard_removed.stdout != ''

- name: Have systemd forget the units
  ansible.builtin.systemd_service:
    daemon_reload: true
  when: batchyard_units.matched | default(0) > 0
