---
argument_specs:
  main:
    short_description: Runs the container service, which makes this host a node
    options:
      batchyard_containers_cpus:
        type: list
        description: The host's CPUs that jobs may use. By default, all.
        elements: str
        default: []
      batchyard_containers_metrics_port:
        type: int
        description: The port for /metrics, /healthz and /readyz.
        default: 9818
      batchyard_containers_unit:
        type: dict
        description: Settings for the unit's [Service] section, which replace the role's.
        default: {}
