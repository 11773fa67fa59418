---
batchyard_root: /opt/batchyard
batchyard_links: /usr/local/bin
batchyard_dispatcher_port: 7817
batchyard_node_port: 7818
batchyard_listen: 0.0.0.0
batchyard_metrics_listen: 127.0.0.1
batchyard_database_url: ""
batchyard_backups: /var/backups/batchyard
batchyard_remove: ""
batchyard_smoke_user: nobody
batchyard_join_seconds: 60
batchyard_drain_seconds: 86400
batchyard_upgrade_drain: false
batchyard_backup_fetch: ""
batchyard_restore_upload: false
batchyard_restore_next_job_id: 0
batchyard_kill_jobs: false
batchyard_purge: false
# Saves most of each task's round trips. As a default, it yields to the inventory.
ansible_pipelining: true
