#!/bin/bash
# One step across two nodes.
#SBATCH --job-name=ranks
#SBATCH --nodes=2 --ntasks-per-node=2
#SBATCH --output=ranks.out
srun bash -c 'echo "rank $SLURM_PROCID of $SLURM_NTASKS on $SLURMD_NODENAME"'
