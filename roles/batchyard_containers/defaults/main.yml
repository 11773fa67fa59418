---
batchyard_containers_cpus: []
batchyard_containers_metrics_port: 9818
batchyard_containers_unit: {}
