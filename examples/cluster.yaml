apiVersion: batchyard.dev/v1alpha1
kind: BatchCluster
metadata:
  name: lab
spec:
  nodeSets:
    - name: cpu
      replicas: 2          # cpu1 and cpu2
      cpus: 4
      memory: 8Gi
    - name: gpu
      hosts: big01
      cpus: 8
      memory: 32Gi
      gpus: 2
  partitions:
    - name: main
      nodeSets: [cpu, gpu]
      default: true
      maxTime: 2-00:00:00
      defaultTime: 60
    - name: gpu
      nodeSets: [gpu]
