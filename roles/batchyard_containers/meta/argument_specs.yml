---
argument_specs:
  main:
    short_description: Runs the container service, which makes this host a node
    options:
      batchyard_containers_apptainer:
        type: str
        description: For users' images. Apptainer's package name, the path or URL of its .deb or .rpm, or the path of a program that is already installed.
        default: ""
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
      batchyard_containers_ssh:
        type: bool
        description: Lets a user log in by ssh only while they have a job here, and puts the login in that job. Login hosts stay open.
        default: false
      batchyard_containers_ssh_groups:
        type: list
        description: The groups whose members may always log in, as root may.
        elements: str
        default: [sudo, wheel]
