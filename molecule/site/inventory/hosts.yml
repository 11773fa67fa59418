---
all:
  vars:
    ansible_user: root
    ansible_python_interpreter: /usr/bin/python3
    batchyard_runtime_wheelhouse: /wheelhouse
    batchyard_containers_ssh: true
    batchyard_manifest_submit_policy: "{{ inventory_dir }}/../site_policy.py"
  children:
    batchyard_database:
      hosts: {host1: {}}
    batchyard_dispatchers:
      hosts: {host1: {}}
    batchyard_rollup:
      hosts: {host1: {}}
    batchyard_profiles:
      hosts: {host2: {}}
    batchyard_login:
      hosts: {host2: {}}
    batchyard_nodes:
      hosts:
        host2: {}
        host3: {batchyard_containers_apptainer: "{{ lookup('env', 'SITE_APPTAINER') }}"}
