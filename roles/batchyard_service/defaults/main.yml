---
batchyard_service_confined: true
batchyard_service_launcher: ""
batchyard_service_inputs: []
