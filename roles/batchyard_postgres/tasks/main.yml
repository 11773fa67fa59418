---
- name: Read the password
  ansible.builtin.slurp:
    src: "{{ batchyard_password_file }}"
  register: batchyard_postgres_password
  failed_when: false
  no_log: true

- name: Install the server
  ansible.builtin.include_tasks: install.yml
  when: batchyard_postgres_password.content is not defined

- name: Set up the database
  when: batchyard_postgres_password.content is defined
  block:
    - name: Start the server
      ansible.builtin.systemd_service:
        name: postgresql
        enabled: true
        state: started

    - name: Make the role and the database
      ansible.builtin.command:
        cmd: "{{ batchyard_postgres_psql }}"
        chdir: /
        stdin: "{{ lookup('ansible.builtin.template', 'prepare.sql.j2') }}"
      check_mode: false
      register: batchyard_postgres_prepared
      until: batchyard_postgres_prepared.rc != 2
      retries: 30
      delay: 1
      changed_when: batchyard_postgres_prepared.stdout_lines | length > 1
      failed_when: false
      no_log: true

    - name: Report psql's error, without its input
      ansible.builtin.fail:
        msg: "{{ batchyard_postgres_prepared.stderr }}"
      when: batchyard_postgres_prepared.rc != 0

    - name: Let the daemons in, with the password
      ansible.builtin.blockinfile:
        path: "{{ batchyard_postgres_prepared.stdout_lines[0] }}"
        marker: "# {mark} Batchyard"
        insertbefore: BOF
        block: |
          {% for client in ['127.0.0.1/32', '::1/128'] + (batchyard_postgres_clients if batchyard_postgres_serves_others else []) %}
          host batchyard batchyard {{ client }} scram-sha-256
          {% endfor %}
      register: batchyard_postgres_access

    - name: Have the server take up the changes
      ansible.builtin.systemd_service:
        name: postgresql
        state: "{{ 'restarted' if 'listen' in batchyard_postgres_prepared.stdout_lines else 'reloaded' }}"
      when: batchyard_postgres_access is changed or 'listen' in batchyard_postgres_prepared.stdout_lines
