---
argument_specs:
  main:
    short_description: Runs one daemon under systemd, for the other roles
    options:
      batchyard_service_name:
        type: str
        description: The daemon's module in Batchyard.
        required: true
      batchyard_service_description:
        type: str
        description: The unit's description.
        required: true
      batchyard_service_user:
        type: str
        description: Who runs it.
        required: true
      batchyard_service_confined:
        type: bool
        description: Whether systemd's sandbox applies.
        default: true
      batchyard_service_arguments:
        type: list
        description: Its options.
        elements: raw
        required: true
      batchyard_service_settings:
        type: dict
        description: Settings for the unit's [Service] section.
        required: true
      batchyard_service_launcher:
        type: str
        description: What goes before the command.
        default: ""
      batchyard_service_inputs:
        type: list
        description: Fingerprints of what it reads only at its start. It is restarted when one changes.
        elements: str
        default: []
