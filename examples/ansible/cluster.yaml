---
apiVersion: batchyard.dev/v1alpha1
kind: BatchCluster
metadata:
  name: lab
spec:
  nodeSets:
    - name: cpu # its hardware comes from the hosts
      hosts: cpu[01-16]
    - name: gpu
      hosts: gpu[1-2]
      memory: 480Gi
  partitions:
    - name: main
      nodeSets: [cpu]
      default: true
      maxTime: 2-00:00:00
    - name: gpu
      nodeSets: [gpu]
