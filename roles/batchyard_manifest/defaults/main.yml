---
batchyard_manifest_file: "{{ inventory_dir }}/cluster.yaml"
batchyard_manifest_find_gpu_types: true
batchyard_manifest_reserved_percent: 5
batchyard_manifest_submit_policy: ""
