---
argument_specs:
  main:
    short_description: Runs the profile merger, for a Batchyard site or alone beside Slurm
    options:
      batchyard_profiles_slurm_dir:
        type: str
        description: Slurm's ProfileHDF5Dir, to watch instead of a site's nodes.
        default: ""
      batchyard_profiles_settle_seconds:
        type: float
        description: Beside Slurm, how long a job's files must be unchanged before they are merged.
        default: 60
      batchyard_profiles_metrics_port:
        type: int
        description: The port for /metrics, /healthz and /readyz.
        default: 9820
      batchyard_profiles_unit:
        type: dict
        description: Settings for the unit's [Service] section, which replace the role's.
        default: {}
