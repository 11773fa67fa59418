apiVersion: v2
name: batchyard
description: The operator of Batchyard, a Slurm-compatible batch system
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
