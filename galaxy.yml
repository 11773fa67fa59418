---
namespace: batchyard
name: cluster
version: 0.2.0
readme: README.md
authors: [The Batchyard project]
description: Installs and operates Batchyard, a Slurm-compatible batch system
license: [Apache-2.0]
repository: ""
tags: [infrastructure, linux, hpc, slurm]
build_ignore: [.cache, .ci, .venv, .*_cache, benchmarks, dist, operator, runtime, tests]
