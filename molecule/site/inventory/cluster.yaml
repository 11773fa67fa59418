---
apiVersion: batchyard.dev/v1alpha1
kind: BatchCluster
metadata:
  name: site
spec:
  nodeSets:
    - name: cpu
      hosts: host[2-3]
      cpus: 4
  partitions:
    - name: main
      nodeSets: [cpu]
      defaultMemoryPerCpu: 100Mi
