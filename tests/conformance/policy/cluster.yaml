# As `slurm-rig up` makes it with the lines of slurm.conf beside this file.
apiVersion: batchyard.dev/v1alpha1
kind: BatchCluster
metadata:
  name: peer
spec:
  nodeSets:
    - {name: "n", replicas: 4, cpus: 8, memory: 16000Mi}
  enforcement: {associations: true}
  licenses: {ansys: 3, matlab: 1}
  priority:
    weights: {age: 10, fairShare: 10000, jobSize: 1000, partition: 100, qos: 5000}
  partitions:
    - {name: main, nodeSets: ["n"], default: true, defaultMemoryPerCpu: 100Mi}
    - name: wide
      nodeSets: ["n"]
      defaultMemoryPerCpu: 100Mi
      minNodes: 2
      maxMemoryPerCpu: 1000Mi
      billingWeights: {CPU: "2.0", Mem: 0.25G}
    - name: staff
      nodeSets: ["n"]
      defaultMemoryPerCpu: 100Mi
      maxMemoryPerNode: 1000Mi
      allowGroups: [daemon]
      allowAccounts: [crew]
      priorityJobFactor: 4
    - {name: closed, nodeSets: ["n"], defaultMemoryPerCpu: 100Mi, denyQos: [normal]}
