---
batchyard_rollup_slurm_url: ""
batchyard_rollup_options: []
batchyard_rollup_metrics_port: 9819
batchyard_rollup_unit: {}
