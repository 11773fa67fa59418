---
batchyard_certificates_authority: "{{ batchyard_folder }}/tls/authority"
batchyard_certificates_candidates:
  - daemon: dispatcher
    folder: "{{ batchyard_folder }}/tls/dispatcher"
    owner: "{{ batchyard_user }}"
    role: "{{ 'dispatcher' if 'batchyard_dispatchers' in group_names else '' }}"
    name: "{{ inventory_hostname }}"
  - daemon: gateway
    folder: "{{ batchyard_folder }}/tls/gateway"
    owner: "{{ batchyard_gateway_user }}"
    role: "{{ batchyard_gateway_role }}"
    name: "{{ inventory_hostname }}"
  - daemon: containers
    folder: "{{ batchyard_folder }}/tls/containers"
    owner: root
    role: "{{ 'node' if 'batchyard_nodes' in group_names else '' }}"
    name: "{{ inventory_hostname }}"
  - daemon: profiles
    folder: "{{ batchyard_folder }}/tls/profiles"
    owner: root
    role: "{{ 'admin' if 'batchyard_profiles' in group_names else '' }}"
    name: "{{ inventory_hostname }}"
batchyard_certificates_holders: "{{ batchyard_certificates_candidates | selectattr('role') }}"

batchyard_certificates_authorities: "{{ batchyard_certificates_founded.results | map(attribute='stdout') | map('from_json') }}"
# By daemon. The units hold them, so that a new key or a new authority restarts the daemon.
batchyard_certificates_fingerprints: >-
  {{ [batchyard_certificates_applied, batchyard_certificates_accepted | default({})] | selectattr('stdout', 'defined')
     | map(attribute='stdout') | map('from_json') | map(attribute='fingerprints') | combine }}
