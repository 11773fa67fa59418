---
- name: Install PostgreSQL
  ansible.builtin.import_tasks: ../../batchyard/tasks/packages.yml
  vars:
    batchyard_packages: "{{ batchyard_postgres_packages }}"

- name: Make its data folder, as Debian's package does by itself
  ansible.builtin.command:
    cmd: postgresql-setup --initdb
    creates: /var/lib/pgsql/data/PG_VERSION
  when: ansible_facts.os_family == 'RedHat'

- name: Make a password
  ansible.builtin.copy:
    content: "{{ lookup('ansible.builtin.password', '/dev/null', length=40, chars=['ascii_letters', 'digits']) }}"
    dest: "{{ batchyard_password_file }}"
    force: false
    mode: "0600"
  no_log: true

- name: Read the new password
  ansible.builtin.slurp:
    src: "{{ batchyard_password_file }}"
  when: not ansible_check_mode
  register: batchyard_postgres_password
  no_log: true
