---
batchyard_runtime_wheel: ""
batchyard_runtime_wheelhouse: ""
batchyard_runtime_version: "{{ 'batchyard' | batchyard.cluster.installed_version }}"
batchyard_runtime_plugins: []
batchyard_runtime_python: "{{ '/usr/bin/python3.11' if batchyard_runtime_el_before_10 else '/usr/bin/python3' }}"
batchyard_runtime_packages: "{{ ['python3.11', 'python3.11-pip'] if batchyard_runtime_el_before_10 else ['python3', 'python3-pip'] }}"
batchyard_runtime_shadow_slurm: false
batchyard_runtime_upgrade: false
