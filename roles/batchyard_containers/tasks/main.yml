---
- name: Provide Apptainer
  ansible.builtin.include_tasks: apptainer.yml
  when: batchyard_containers_apptainer | length > 0

- name: Run the container service
  ansible.builtin.import_role:
    name: batchyard.cluster.batchyard_service
    rolespec_validate: false
  vars:
    batchyard_service_name: containers
    batchyard_service_description: Batchyard container service
    batchyard_service_user: root
    batchyard_service_confined: false
    batchyard_service_inputs: ["{{ batchyard_certificates_fingerprints.containers | default('') }}"]
    batchyard_service_launcher: "{{ batchyard_containers_scope }}"
    batchyard_service_arguments: "{{ batchyard_containers_arguments | select }}"
    batchyard_service_settings: "{{ batchyard_containers_settings | combine(batchyard_containers_unit) }}"

- name: Say who may log in
  ansible.builtin.include_tasks: "{{ 'guard' if batchyard_containers_ssh | bool and 'batchyard_login' not in group_names else 'unguard' }}.yml"
