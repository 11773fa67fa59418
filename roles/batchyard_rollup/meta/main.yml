---
dependencies:
  - role: batchyard.cluster.batchyard_runtime
