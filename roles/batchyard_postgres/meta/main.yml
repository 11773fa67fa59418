---
dependencies:
  - role: batchyard.cluster.batchyard
