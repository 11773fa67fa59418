---
- name: Install Apptainer from a Debian package file
  ansible.builtin.apt:
    deb: "{{ batchyard_containers_apptainer }}"
  when: batchyard_containers_apptainer.endswith('.deb')

- name: Install Apptainer by its package's name, or from an RPM file
  ansible.builtin.package:
    name: "{{ batchyard_containers_apptainer }}"
  when:
    - not batchyard_containers_apptainer.endswith('.deb')
    - batchyard_containers_apptainer is search('^[^/]|[.]rpm$')

- name: Put an installed Apptainer on the system's PATH
  ansible.builtin.file:
    path: /usr/local/bin/apptainer
    src: "{{ batchyard_containers_apptainer }}"
    state: link
    follow: false
  when:
    - batchyard_containers_apptainer is not search('^[^/]|[.](deb|rpm)$')
    - batchyard_containers_apptainer != '/usr/local/bin/apptainer'
