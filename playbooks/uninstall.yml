---
- name: Uninstall
  hosts: batchyard_*
  any_errors_fatal: true
  become: true
  gather_facts: false
  roles: [batchyard.cluster.batchyard]
  tasks:
    - name: Look for running jobs
      ansible.builtin.find:
        paths: "{{ batchyard_folder }}/spool/jobs"
        patterns: "[0-9]+[.][0-9]+$"
        use_regex: true
      when: "'batchyard_nodes' in group_names and not batchyard_kill_jobs | bool"
      register: batchyard_jobs

    - name: Leave them be
      ansible.builtin.fail:
        msg: This node has jobs. Wait for them, cancel them, or set batchyard_kill_jobs.
      when: batchyard_jobs.matched | default(0) > 0

    - name: Remove the software
      ansible.builtin.import_tasks: tasks/uninstall.yml
      vars:
        batchyard_daemons: [dispatcher, containers, gateway, rollup, profiles]
        batchyard_everything: true

    - name: Remove the data, but for backups
      when: batchyard_purge | bool
      block:
        - name: Drop the database
          ansible.builtin.command:
            cmd: runuser --user postgres -- psql --no-psqlrc --set ON_ERROR_STOP=1
            stdin: DROP DATABASE IF EXISTS batchyard WITH (FORCE); DROP ROLE IF EXISTS batchyard;
            chdir: /
            removes: "{{ batchyard_password_file }}"
          when: inventory_hostname == batchyard_database_host

        - name: Remove the files
          ansible.builtin.file:
            path: "{{ item }}"
            state: absent
          loop: ["{{ batchyard_folder }}", "{{ batchyard_password_file }}"]
