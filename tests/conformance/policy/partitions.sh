# shellcheck shell=bash
# A job that names several partitions. ../run defines the helpers.

#: partitions-several
script '#SBATCH -p closed,main' 'echo $SLURM_JOB_PARTITION'
j=$(submit -H -o o job.sh); squeue -h -o %P; squeue -h -p main -o %T; scontrol release "$j"; recorded "$j"
cat o; sacct -nPX -j "$j" -o Partition; sbatch -p main,none --wrap true 2>&1 | tail -1
