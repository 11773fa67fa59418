---
batchyard_containers_apptainer: ""
batchyard_containers_cpus: []
batchyard_containers_metrics_port: 9818
batchyard_containers_unit: {}
batchyard_containers_ssh: false
batchyard_containers_ssh_groups: [sudo, wheel]
