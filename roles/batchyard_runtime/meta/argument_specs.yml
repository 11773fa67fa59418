---
argument_specs:
  main:
    short_description: Installs a release in a virtual environment of its own, and the commands
    options:
      batchyard_runtime_wheel:
        type: str
        description: Batchyard's wheel, on the control host. Give this, a wheelhouse, or both.
        default: ""
      batchyard_runtime_wheelhouse:
        type: str
        description: A folder of wheels that the hosts can read. With it, pip asks no index.
        default: ""
      batchyard_runtime_version:
        type: str
        description: The version to take from the wheelhouse. By default, the control host's.
      batchyard_runtime_plugins:
        type: list
        description: Further requirements for pip, such as a site's plugins.
        elements: str
        default: []
      batchyard_runtime_python:
        type: path
        description: Python 3.11 or later. By default, the distribution's.
      batchyard_runtime_packages:
        type: list
        description: The system packages with that Python and its pip.
        elements: str
      batchyard_runtime_shadow_slurm:
        type: bool
        description: Link the Slurm-named commands even where Slurm is installed.
        default: false
      batchyard_runtime_upgrade:
        type: bool
        description: Replace another release. The upgrade playbook sets this.
        default: false
  stage:
    short_description: Installs the release without putting it in use
