---
- name: Read the password from the database's host
  ansible.builtin.slurp:
    src: "{{ batchyard_password_file }}"
  delegate_to: "{{ batchyard_database_host or inventory_hostname }}"
  when: batchyard_database_host != '' and batchyard_database_url == ''
  register: batchyard_password
  failed_when: false
  no_log: true

- name: Give the daemons the store's URL
  vars:
    batchyard_server: >-
      {{ 'localhost:5432' if batchyard_database_host == inventory_hostname
         else [batchyard_database_host] | batchyard.cluster.addresses(hostvars, 5432) }}
    batchyard_secret: "{{ batchyard_password.content | default('') | b64decode }}"
    batchyard_url: >-
      {{ batchyard_database_url if batchyard_database_url
         else 'postgresql://batchyard:' ~ batchyard_secret ~ '@' ~ batchyard_server ~ '/batchyard' if batchyard_database_host
         else 'sqlite:///' ~ batchyard_folder ~ '/store/batchyard.db' }}
  block:
    - name: Refuse a store that this host cannot reach
      ansible.builtin.fail:
        msg: >-
          {{ batchyard_database_host ~ ' has no database yet, so --limit must include it' if batchyard_database_host
             else 'SQLite serves only the first dispatcher. Put a host in batchyard_database, or set batchyard_database_url' }}
      when:
        - batchyard_database_url == ''
        - >-
          (batchyard_password.content is not defined and not ansible_check_mode) if batchyard_database_host
          else groups.batchyard_dispatchers | default([inventory_hostname]) | first != inventory_hostname

    - name: Write it where only root and systemd can read it
      ansible.builtin.copy:
        content: "BATCHYARD_DATABASE={{ batchyard_url | quote }}\n"
        dest: "{{ batchyard_database_file }}"
        mode: "0600"
      no_log: true

# Units are public, so they hold the file's time and not a hash of the password.
- name: Note when it last changed
  ansible.builtin.stat:
    path: "{{ batchyard_database_file }}"
    get_attributes: false
    get_checksum: false
    get_mime: false
  register: batchyard_database_written
