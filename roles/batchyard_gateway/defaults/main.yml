---
batchyard_gateway_metrics_port: 9816
batchyard_gateway_unit: {}
