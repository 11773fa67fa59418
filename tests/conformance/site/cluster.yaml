# The same cluster as the .conf files here give `slurm-rig up DIR 6`.
apiVersion: batchyard.dev/v1alpha1
kind: BatchCluster
metadata:
  name: peer
spec:
  nodeSets:
    - {name: intel, hosts: "n[1-2]", cpus: 8, memory: 16000Mi, features: [intel, rack1], tmpDisk: 1Gi}
    - name: amd
      hosts: n[3-4]
      cpus: 8
      memory: 16000Mi
      features: [amd, rack2]
      gres: {"fpga:arria": 2, scratch: 4096}
      tmpDisk: 4Gi
    - name: a100
      hosts: n5
      cpus: 8
      sockets: 2
      memory: 16000Mi
      features: [intel, "GPU_MODEL:a100"]
      weight: 10
      gpus: 4
      gpuType: a100
    - name: mixed
      hosts: n6
      cpus: 8
      sockets: 2
      memory: 16000Mi
      features: [amd]
      weight: 10
      gpus: 4
      gpuType: [a100, a100, v100, v100]
  partitions:
    - {name: gpu, nodeSets: [a100, mixed], defaultMemoryPerCpu: 100Mi, defaultCpusPerGpu: 2, defaultMemoryPerGpu: 1000Mi}
    - {name: main, nodeSets: [intel, amd, a100, mixed], default: true, defaultMemoryPerCpu: 100Mi}
  containers:
    plugin: process
  topology:
    switches:
      - {name: s1, nodes: "n[1-2]"}
      - {name: s2, nodes: "n[3-4]"}
      - {name: s3, nodes: "n[5-6]"}
      - {name: row, switches: "s[1-2]"}
      - {name: top, switches: "row,s3"}
