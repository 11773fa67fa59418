---
batchyard_manifest_file: "{{ inventory_dir }}/cluster.yaml"
batchyard_manifest_reserved_percent: 5
batchyard_manifest_submit_policy: ""
