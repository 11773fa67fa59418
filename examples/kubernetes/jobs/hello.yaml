apiVersion: batchyard.dev/v1alpha1
kind: BatchJob
metadata:
  name: hello
spec:
  cluster: demo
  script: |
    #!/bin/bash
    #SBATCH --nodes=2
    srun sh -c 'echo "hello from $SLURMD_NODENAME"'
  outputTailLines: 10
