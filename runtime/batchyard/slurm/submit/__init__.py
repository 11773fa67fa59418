"""How the options of sbatch, srun and salloc become jobs and steps."""
