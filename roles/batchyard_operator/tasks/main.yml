---
- name: Read the installed release
  ansible.builtin.command:
    argv: "{{ batchyard_operator_command + ['status', batchyard_operator_release, '--output=json'] }}"
  check_mode: false
  register: batchyard_operator_installed
  changed_when: false
  failed_when: "batchyard_operator_installed.rc != 0 and 'release: not found' not in batchyard_operator_installed.stderr"

- name: Compare it with the chart
  ansible.builtin.command:
    argv: "{{ batchyard_operator_upgrade + ['--dry-run=client'] }}"
    stdin: "{{ batchyard_operator_input }}"
  vars:
    batchyard_operator_present: "{{ batchyard_operator_installed.stdout | default('{}', true) | from_json }}"
  check_mode: false
  register: batchyard_operator_wanted
  changed_when:
    - batchyard_operator_wanted.rc == 0
    - >-
      batchyard_operator_present.info.status | default('') != 'deployed'
      or batchyard_operator_present.manifest != (batchyard_operator_wanted.stdout | from_json).manifest

- name: Install or upgrade it # noqa: no-handler
  ansible.builtin.command:
    argv: "{{ batchyard_operator_upgrade + (['--wait'] if batchyard_operator_wait | bool else []) }}"
    stdin: "{{ batchyard_operator_input }}"
  when: batchyard_operator_wanted is changed
  changed_when: true
