---
- name: Make the daemons' users
  ansible.builtin.user:
    name: "{{ item }}"
    system: true
    home: "{{ batchyard_folder }}"
    create_home: false
    shell: /usr/sbin/nologin
  loop: "{{ batchyard_users }}"
