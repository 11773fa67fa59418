---
argument_specs:
  main:
    short_description: Runs the gateway, through which this host's commands reach the cluster
    options:
      batchyard_gateway_metrics_port:
        type: int
        description: The port for /metrics, /healthz and /readyz.
        default: 9816
      batchyard_gateway_unit:
        type: dict
        description: Settings for the unit's [Service] section, which replace the role's.
        default: {}
