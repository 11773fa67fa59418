---
- name: Find the store
  ansible.builtin.import_tasks: ../../batchyard/tasks/database.yml

# Later ones go through the dispatcher, which may refuse them.
- name: Write the first manifest
  ansible.builtin.copy:
    content: "{{ batchyard_manifest_text }}"
    dest: "{{ batchyard_folder }}/cluster.yaml"
    force: false
    mode: "0644"
  when:
    - batchyard_runtime_usable
    - inventory_hostname != batchyard_first_dispatcher or batchyard_manifest_deployed.content is not defined

- name: Run the dispatcher
  ansible.builtin.import_role:
    name: batchyard.cluster.batchyard_service
    rolespec_validate: false
  vars:
    batchyard_service_name: dispatcher
    batchyard_service_description: Batchyard dispatcher
    batchyard_service_user: "{{ batchyard_user }}"
    batchyard_service_inputs:
      - "{{ batchyard_certificates_fingerprints.dispatcher | default('') }}"
      - "{{ batchyard_database_fingerprint }}"
    batchyard_service_arguments:
      - --manifest={{ batchyard_folder }}/cluster.yaml
      - --tls={{ batchyard_folder }}/tls/dispatcher
      - --authority={{ batchyard_certificates_authority }}/present
      - --listen={{ batchyard_listen }}:{{ batchyard_dispatcher_port }}
      - --metrics={{ batchyard_metrics_listen }}:{{ batchyard_dispatcher_metrics_port }}
    batchyard_service_settings: "{{ batchyard_dispatcher_settings | combine(batchyard_dispatcher_unit) }}"
