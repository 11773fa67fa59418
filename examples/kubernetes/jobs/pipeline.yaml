# A sweep of four tasks, two at a time, and a report that runs once all have succeeded.
apiVersion: batchyard.dev/v1alpha1
kind: BatchJob
metadata:
  name: sweep
spec:
  cluster: demo
  script: |
    rates=("$@")
    echo "training with rate ${rates[$SLURM_ARRAY_TASK_ID]} for $EPOCHS epochs"
  args: ["0.1", "0.03", "0.01", "0.003"]
  env:
    - {name: EPOCHS, value: "3"}
  array: 0-3%2
  resources: {cpusPerTask: 1, memory: 100Mi}
  timeLimit: 10
  ttlSecondsAfterFinished: 86400
---
apiVersion: batchyard.dev/v1alpha1
kind: BatchJob
metadata:
  name: report
spec:
  cluster: demo
  dependsOn:
    - name: sweep
  command: [sacct, --allocations, --name=sweep, "--format=jobid,state,elapsed"]
  outputTailLines: 10
  ttlSecondsAfterFinished: 86400
