"""The commands that only read: squeue, sinfo, sacct, sstat and `scontrol show`."""
