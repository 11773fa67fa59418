---
argument_specs:
  main:
    short_description: Runs the rollup daemon, for a Batchyard site or alone beside Slurm
    options:
      batchyard_rollup_slurm_url:
        type: str
        description: slurmdbd's database, as mysql://USER:PASSWORD@HOST/slurm_acct_db, to read instead of a site's
          own jobs.
        default: ""
      batchyard_rollup_options:
        type: list
        description: Further options of `batchyard rollup`, such as --interval=60. /var/lib/batchyard/archive is
          writable.
        elements: str
        default: []
      batchyard_rollup_metrics_port:
        type: int
        description: The port for /metrics, /healthz and /readyz.
        default: 9819
      batchyard_rollup_unit:
        type: dict
        description: Settings for the unit's [Service] section, which replace the role's.
        default: {}
