---
argument_specs:
  main:
    short_description: The settings that the other roles share
    options:
      batchyard_root:
        type: path
        description: Where releases are installed. Every user must be able to read it.
        default: /opt/batchyard
      batchyard_links:
        type: str
        description: The folder on PATH that gets links to the commands. Empty for none.
        default: /usr/local/bin
      batchyard_dispatcher_port:
        type: int
        description: The dispatchers' port, for every host.
        default: 7817
      batchyard_node_port:
        type: int
        description: Each node's port, for every host.
        default: 7818
      batchyard_listen:
        type: str
        description: The address on which both listen. Use `[::]` for IPv6.
        default: 0.0.0.0
      batchyard_metrics_listen:
        type: str
        description: The address on which daemons serve their metrics.
        default: 127.0.0.1
      batchyard_database_url:
        type: str
        description: A PostgreSQL of your own. By default, the one on the group batchyard_database, or else SQLite.
        default: ""
      batchyard_backups:
        type: path
        description: The folder for backups, on the first dispatcher.
        default: /var/backups/batchyard
      batchyard_remove:
        type: str
        description: For remove_nodes, the nodes to remove, as a host pattern.
        default: ""
      batchyard_smoke_user:
        type: str
        description: Who runs the smoke job. Where accounts are enforced, name a user who has one.
        default: nobody
      batchyard_join_seconds:
        type: float
        description: How long a node may take to join.
        default: 60
      batchyard_drain_seconds:
        type: float
        description: How long upgrade and remove_nodes wait for a node's jobs.
        default: 86400
      batchyard_upgrade_drain:
        type: bool
        description: For upgrade, drain this node even if its jobs could run through it.
        default: false
      batchyard_backup_fetch:
        type: str
        description: For backup, a folder on the control host that gets a copy.
        default: ""
      batchyard_restore_upload:
        type: bool
        description: For restore, batchyard_restore_file is on the control host, not on the first dispatcher.
        default: false
      batchyard_restore_next_job_id:
        type: int
        description: For restore, give out no lower job id.
        default: 0
      batchyard_kill_jobs:
        type: bool
        description: For uninstall, go on even where jobs are running.
        default: false
      batchyard_purge:
        type: bool
        description: For uninstall, also remove the store, the manifest and the authorities. Backups stay.
        default: false
  packages:
    short_description: Installs the system packages in batchyard_packages
  database:
    short_description: Gives this host's daemons the store's URL
