---
- name: Restore a backup
  hosts: batchyard_dispatchers[0]
  become: true
  gather_facts: false
  roles: [batchyard.cluster.batchyard]
  vars:
    batchyard_staged: "{{ batchyard_folder }}/store/restoring.db"
    batchyard_writers: >-
      {{ groups.batchyard_dispatchers | product(['dispatcher']) + groups.batchyard_rollup | default([]) | product(['rollup']) }}
  tasks:
    - name: Put the backup where the dispatcher's user can read it
      ansible.builtin.copy:
        src: "{{ batchyard_restore_file | mandatory('Name the backup with -e batchyard_restore_file=FILE.') }}"
        remote_src: "{{ not batchyard_restore_upload | bool }}"
        dest: "{{ batchyard_staged }}"
        owner: "{{ batchyard_user }}"
        mode: "0600"
      diff: false

    - name: Replace the store's contents, while jobs go on
      block:
        - name: Stop what writes to it
          ansible.builtin.systemd_service:
            name: batchyard-{{ item.1 }}
            state: stopped
          loop: "{{ batchyard_writers }}"
          delegate_to: "{{ item.0 }}"

        - name: Restore it
          ansible.builtin.command:
            cmd: >-
              {{ batchyard_as_dispatcher }} {{ batchyard_root | quote }}/current/bin/batchyard restore {{ batchyard_staged }}
              --next-job-id {{ batchyard_restore_next_job_id | int }}
          register: batchyard_restored
          changed_when: true
      always:
        - name: Start them again
          ansible.builtin.systemd_service:
            name: batchyard-{{ item.1 }}
            state: started
          loop: "{{ batchyard_writers }}"
          delegate_to: "{{ item.0 }}"

        - name: Remove the copy
          ansible.builtin.file:
            path: "{{ batchyard_staged }}"
            state: absent

    - name: Say what became of the queue
      ansible.builtin.debug:
        msg: "{{ batchyard_restored.stdout }}"
