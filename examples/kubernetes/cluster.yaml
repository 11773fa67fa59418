# Small enough for a laptop. It needs a default storage class, or a free volume.
apiVersion: batchyard.dev/v1alpha1
kind: BatchCluster
metadata:
  name: demo
spec:
  nodeSets:
    - name: cpu
      replicas: 2
      cpus: 2
      memory: 1Gi
      template:
        spec:
          containers:
            - resources:
                requests: {cpu: 100m, memory: 256Mi}  # without this, a pod reserves all of its node
  partitions:
    - name: main
      nodeSets: [cpu]
  kubernetes:
    login:
      replicas: 1
    users:
      - {name: alice, uid: 1001}
