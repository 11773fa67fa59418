"""The same workloads on Slurm and on Batchyard. docs/benchmarks.md gives the method."""
