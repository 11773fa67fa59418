---
argument_specs:
  main:
    short_description: Runs a dispatcher, which stands by while another is active
    options:
      batchyard_dispatcher_metrics_port:
        type: int
        description: The port for /metrics, /healthz and /readyz.
        default: 9817
      batchyard_dispatcher_unit:
        type: dict
        description: Settings for the unit's [Service] section, which replace the role's.
        default: {}
