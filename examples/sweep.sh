#!/bin/bash
# An array: one task for each learning rate, two at a time.
#SBATCH --job-name=sweep
#SBATCH --array=0-3%2
#SBATCH --time=5
#SBATCH --output=sweep-%a.out
rates=(0.1 0.03 0.01 0.003)
echo "rate ${rates[SLURM_ARRAY_TASK_ID]}"
