---
- name: Back up
  hosts: batchyard_dispatchers[0]
  become: true
  gather_facts: false
  roles: [batchyard.cluster.batchyard]
  tasks:
    - name: Make a backup
      ansible.builtin.import_tasks: tasks/backup.yml

    - name: Fetch it to the control host
      when: batchyard_backup_fetch != '' and not ansible_check_mode
      block:
        - name: Make a private folder for it, since it holds users' scripts and environments
          ansible.builtin.file:
            path: "{{ batchyard_backup_fetch }}"
            state: directory
            mode: "0700"
          delegate_to: localhost
          become: false

        - name: Fetch the files
          ansible.builtin.fetch:
            src: "{{ batchyard_backup }}.{{ item }}"
            dest: "{{ batchyard_backup_fetch }}/"
            flat: true
          loop: [db, yaml]
