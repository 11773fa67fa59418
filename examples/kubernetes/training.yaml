# GPU training: a pod for each host in a stock CUDA image, with RDMA, locked memory and a large /dev/shm.
# The capabilities are beyond the baseline Pod Security level. It needs the claim `home`, and a Secret
# `batchyard-db` whose `uri` is a PostgreSQL URL.
apiVersion: batchyard.dev/v1alpha1
kind: BatchCluster
metadata:
  name: training
spec:
  nodeSets:
    - name: gpu
      minReplicas: 0
      replicas: 16
      maxUnavailable: 4
      cpus: 96
      memory: 1500Gi
      gpus: 8
      template:
        spec:
          affinity:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector:
                    matchLabels: {batchyard.dev/role: node}
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists}
          containers:
            - image: &image nvcr.io/nvidia/pytorch:25.06-py3
              resources:
                limits:
                  rdma/hca: 1  # as your RDMA device plugin names it
              securityContext:
                capabilities:
                  add: [SYS_RESOURCE]  # lets the pod lift the limit on locked memory for its jobs
              volumeMounts:
                - {name: shm, mountPath: /dev/shm}
          volumes:
            - name: shm
              emptyDir: {medium: Memory, sizeLimit: 128Gi}
  partitions:
    - name: train
      nodeSets: [gpu]
  power:
    idleSeconds: 600
    resumeTimeout: 1800  # for a new host, and the image
  kubernetes:
    memoryHeadroom: 160Gi  # /dev/shm counts as the pod's memory
    store:
      postgres: {name: batchyard-db}
    home:
      persistentVolumeClaim: {claimName: home}
    login:
      replicas: 2
      template:
        spec:
          containers:
            - image: *image
              securityContext:
                capabilities:
                  add: [SYS_RESOURCE]  # jobs inherit the limits of the shell that submits them
    users:
      - {name: alice, uid: 1001}
      - {name: trainer, uid: 1100}
    groups:
      - {name: research, gid: 2000, members: [alice, trainer]}
    jobUser: trainer
