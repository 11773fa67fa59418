"""Batchyard, a Slurm-compatible batch system."""
