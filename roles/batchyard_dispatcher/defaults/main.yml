---
batchyard_dispatcher_metrics_port: 9817
batchyard_dispatcher_unit: {}
