# shellcheck shell=bash
# What other programs ask about GPUs and features. ../run defines the helpers.

#: clients-with-gpus
script '#SBATCH --gres gpu:1' '#SBATCH --constraint="GPU_MODEL:a100"' 'sleep 60'; j=$(submit -o /dev/null job.sh); running "$j"
squeue -h -O tres-per-node:,Feature:.15 -j "$j"; sinfo -h '-o "%G"' -n n5
sinfo -ahNO gres:512,gresused:512,statelong -n n5 | uniq | grep -o 'gpu:[^ ,]*'; scancel "$j"; finished "$j"
script '#SBATCH --constraint=(amd)&(rack2)' '#SBATCH -x n4' 'echo $SLURM_NODELIST'; sbatch -Q -W -o o job.sh; cat o
# JAX and Lightning pick a device by SLURM_LOCALID, so each task must see them all.
sbatch -Q -W -o o -w n5 --ntasks-per-node=2 --gpus-per-node=2 --wrap "srun sh -c 'echo \$SLURM_LOCALID \$CUDA_VISIBLE_DEVICES'"; sort o
# Snakemake's step has only the job's id to go by.
script 'for v in $(env | grep -o "^SLURM_[A-Z_]*" | grep -vE "_JOB_ID$|_CONF$"); do unset $v; done' \
    'srun -n1 --cpu-bind=q --cpus-per-gpu=2 --gpus=1 --nodes=1 printenv CUDA_VISIBLE_DEVICES'
sbatch -Q -W -o o -w n6 --ntasks-per-gpu=1 --cpus-per-gpu=2 --gpus=v100:1 job.sh; grep -v 'support for cpu binding' o

#: clients-templates-with-blanks
for option in gpus gpus-per-node gpus-per-task gpus-per-socket; do
    script "#SBATCH --$option=" 'srun sh -c "echo [\$CUDA_VISIBLE_DEVICES]"'; sbatch -Q -W -o o -w n5 job.sh; echo "rc $? $(cat o)"
done

#: clients-budgets
sshare -nP -A root -o GrpTRESRaw,TRESRunMins | head -1 | sed -E 's/=[0-9]+//g'
