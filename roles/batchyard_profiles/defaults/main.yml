---
batchyard_profiles_slurm_dir: ""
batchyard_profiles_settle_seconds: 60
batchyard_profiles_metrics_port: 9820
batchyard_profiles_unit: {}
