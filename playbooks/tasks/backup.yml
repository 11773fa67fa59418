---
- name: Back up the store and the manifest
  delegate_to: "{{ batchyard_first_dispatcher }}"
  run_once: true
  block:
    - name: Name the backup
      ansible.builtin.set_fact:
        batchyard_backup: "{{ batchyard_backups }}/{{ now(utc=true, fmt='%Y%m%dT%H%M%SZ') }}"

    - name: Make the folder for backups
      ansible.builtin.file:
        path: "{{ batchyard_backups }}"
        state: directory
        owner: "{{ batchyard_user }}"
        mode: "0700"

    - name: Copy the store
      ansible.builtin.command:
        cmd: "{{ batchyard_as_dispatcher }} {{ batchyard_root | quote }}/current/bin/batchyard backup {{ batchyard_backup | quote }}.db"
      changed_when: true

    - name: Copy the manifest
      ansible.builtin.command:
        cmd: "{{ batchyard_as_dispatcher }} cp {{ batchyard_folder }}/cluster.yaml {{ batchyard_backup | quote }}.yaml"
      changed_when: true

    - name: Say where it is
      ansible.builtin.debug:
        msg: "The backup is {{ batchyard_backup }}.db on {{ batchyard_first_dispatcher }}."
      when: not ansible_check_mode
