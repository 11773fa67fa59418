apiVersion: v2
name: batchyard
description: The operator of Batchyard, a Slurm-compatible batch system
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
