---
batchyard_service_launcher: ""
batchyard_service_inputs: []
