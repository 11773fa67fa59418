---
- name: Run the gateway
  ansible.builtin.import_role:
    name: batchyard.cluster.batchyard_service
    rolespec_validate: false
  vars:
    batchyard_service_name: gateway
    batchyard_service_description: Batchyard gateway
    batchyard_service_user: "{{ batchyard_gateway_user }}"
    batchyard_service_inputs: ["{{ batchyard_certificates_fingerprints.gateway | default('') }}"]
    batchyard_service_arguments:
      - --socket={{ batchyard_folder }}/run/gateway.sock
      - --all-users
      - --tls={{ batchyard_folder }}/tls/gateway
      - --dispatcher={{ batchyard_dispatcher_addresses }}
      - --metrics={{ batchyard_metrics_listen }}:{{ batchyard_gateway_metrics_port }}
    batchyard_service_settings: "{{ batchyard_gateway_settings | combine(batchyard_gateway_unit) }}"
