---
dependencies:
  - role: batchyard.cluster.batchyard_certificates
