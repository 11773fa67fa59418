---
dependencies:
  - role: batchyard.cluster.batchyard_manifest
  - role: batchyard.cluster.batchyard_runtime
