"""Running srun and salloc: allocations, steps, their streams and signals."""
