#: gres-typed
show() { echo 'echo $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES $SLURM_JOB_GPUS on=$SLURM_GPUS_ON_NODE g=$SLURM_GPUS n=$SLURM_GPUS_PER_NODE t=$SLURM_GPUS_PER_TASK cpus=$SLURM_JOB_CPUS_PER_NODE tasks=$SLURM_NTASKS'; }
script "$(show)" 'scontrol show job $SLURM_JOB_ID | grep -E "TRES=|TresPer"'
for options in --gres=gpu:v100:1 --gpus=a100:1 --gpus=7 "--gpus=3 -N2" --gres=gpu:a100:1,gpu:v100:1 \
    "-n3 --gpus-per-task=a100:2" "--gpus=3 --ntasks-per-gpu=2" "--gres=gpu:2 --cpus-per-gpu=3 --mem-per-gpu=1G" \
    "--exclusive --gres=gpu:1" "-p gpu --gpus-per-node=a100:2" "-p gpu --gres=gpu:2 -c1" --gres=fpga:2,scratch:1K; do
    echo "$options"; id=$(submit $options -o out job.sh); finished "$id"; cat out
done

#: gres-counted-and-shown
first=$(submit --gres=fpga:arria:2,scratch:1K -w n3 --wrap 'sleep 60')
gpu=$(submit --gres=gpu:v100:1 --wrap 'sleep 60')
running "$first"; running "$gpu"
second=$(submit --gres=fpga:1 -w n3 --wrap true)
squeue -h -j "$first,$gpu" -S i -o %b
squeue -h -j "$second" -o %T
scontrol show node n3,n6 | grep -E 'Features|Gres=|TRES|Weight'
scontrol -d show job "$gpu" | grep GRES
scontrol -d show job "$first" | grep GRES
sinfo -h -N -n n6 -p main -O gresused:60 | grep -o 'gpu:v100[^,]*)'
sinfo -h -p main -S N -o '%N %G %f %w %d %z'
scontrol show partition gpu | grep -E 'JobDefaults|TRES' | sed 's/mem=[^,]*,//'
scancel "$first" "$gpu"; recorded "$second"
sacct -nP -j "$gpu" -X -o ReqTRES,AllocTRES

#: gres-refused
for options in --gres=foo --gres=gpu:h100:1 --gres=gpu:A100:1 --gres=gpu:5 --gres=fpga:3 --gpus=v100:3 "--gpus=6 -N1" \
    "--gpus=1 -N2" "--gpus=3 --gpus-per-node=2" "-n3 --ntasks-per-gpu=2" --gpus-per-socket=1 --mem-per-gpu=1G \
    --tmp=5G --tmp=x --switches=0 "--cores-per-socket=5 --gpus=1"; do
    echo "$options: $(sbatch $options --wrap true 2>&1 | tail -1)"
done

#: gres-steps
echo 'echo $SLURM_PROCID $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES $SLURM_STEP_GPUS $SLURM_GPUS_ON_NODE' >show
step() { echo "echo '$*'; srun $* sh show 2>&1 | sort"; }
script "$(step -n1 --gpus=3)" "$(step -n2 --gpus-per-task=2)" "$(step --gpu-bind=single:2)" \
    "$(step --gpu-bind=map_gpu:3,1)" "$(step --gpu-bind=mask_gpu:0x3*3,0xc)" "$(step -n1 --gres=none)" \
    'srun -n1 --gres=fpga true 2>&1 | tail -1 | grep -o "Invalid.*"'
sbatch -Q -W -o out --gres=gpu:4 -n4 -w n6 job.sh; cat out
script "$(step)" "$(step --gpus=2)" 'srun --gpus=8 true 2>&1 | tail -1 | grep -o "Invalid.*"'
sbatch -Q -W -o out --gpus=7 job.sh; cat out
srun -Q --gpus=2 --ntasks-per-gpu=2 sh show | sort
srun -Q --gres=gpu:v100:1 sh show

#: constraints
where() { echo "$*: $(sbatch --test-only "$@" --wrap true 2>&1 | tail -1 | sed -E 's/.* on nodes ([^ ]*).*/\1/')"; }
for constraint in '' amd intel,rack1 'intel|amd&rack2' '(rack2|rack1)&(amd)' GPU_MODEL:a100 'intel&amd' \
    nope INTEL '(intel' 'intel*0' '[intel&amd]' 'intel amd' '[rack1|rack2]&[intel|amd]' '[intel*1|amd*1]'; do
    where -C "$constraint"
done
salloc -Q -N2 -x n1 -C '[rack1|rack2]' printenv SLURM_JOB_NODELIST
salloc -Q -N3 -C '[intel*1&amd*2]' printenv SLURM_JOB_NODELIST
salloc -Q -N3 -x n1 -C 'rack2*2' printenv SLURM_JOB_NODELIST
where --tmp=2G
where -N2 -x n2 --contiguous
salloc -Q -w n1,n3 srun -N1 -n1 -C amd printenv SLURMD_NODENAME
srun -Q --prefer=amd -C intel printenv SLURMD_NODENAME

#: constraints-shown-and-changed
id=$(submit -H --gpus=v100:2 -C amd --prefer=intel --switches=1 --tmp=1 --contiguous --spread-job --cpus-per-gpu=2 \
    --mem-per-gpu=1G --gres=fpga:2 --sockets-per-node=2 --cores-per-socket=2 --wrap true)
scontrol show job "$id" | grep -oE '(Features|Prefer|Switches|MinTmpDiskNode|Contiguous|SpreadJob|Socks/Node|ReqB:S:C:T|[A-Za-z]*Tres[A-Za-z]*)=[^ ]*'
squeue -h -j "$id" -o '%f|%b|%d|%O|%H|%I|%z'
squeue -h -j "$id" -O tres-per-job,cpus-per-tres,mem-per-tres,reqswitch,wait4switch,prefer | xargs
scancel "$id"
id=$(submit -H --gres=gpu:1 -C intel --wrap 'echo $SLURMD_NODENAME $CUDA_VISIBLE_DEVICES' -o out)
scontrol update job "$id" Features=zz 2>&1 | mask "$id"
scontrol update job "$id" Features=amd Gres=gpu:2
scontrol release "$id"; recorded "$id"; cat out
sacct -nPX -j "$id" -o Constraints

#: node-counts
for options in -N2-4 "-N2-4 --use-min-nodes" "-n4 --spread-job" -n20 "-N2 -x n1"; do
    sbatch -Q -W $options -o out --wrap 'echo $SLURM_JOB_NODELIST $SLURM_JOB_CPUS_PER_NODE'; echo "$options: $(cat out)"
done

#: topology
scontrol show topology
scontrol show topology n3
scontrol show topology row
scontrol show topology zz
scontrol show config | grep TopologyPlugin
srun -Q -w n3,n5 bash -c 'echo $SLURM_TOPOLOGY_ADDR $SLURM_TOPOLOGY_ADDR_PATTERN' | sort
busy=$(submit --exclusive -w n1,n3,n5 --wrap 'sleep 60'); running "$busy"
id=$(submit -N2 --switches=1@4:00 -o out --wrap 'echo $SLURM_JOB_NODELIST')
sleep 1; squeue -h -j "$id" -o %T
scancel "$busy"; finished "$id"; grep -cE '^n.(1-2|3-4|5-6).$' out

#: gres-steps-side-by-side
echo 'echo $CUDA_VISIBLE_DEVICES >>seen; until [ "$(wc -l <seen)" = 4 ]; do sleep 0.05; done' >show
script 'for i in 1 2 3 4; do srun -Q --exact -n1 sh show & done; wait; sort seen' \
    'srun -n1 --gres=gpu:2 printenv CUDA_VISIBLE_DEVICES'
sbatch -Q -W -o out -w n5 -n4 --gpus-per-task=1 job.sh; cat out
salloc -Q -N2 --gpus-per-task=4 printenv SLURM_NTASKS
for options in --gpus-per-node=4 --gpus-per-task=0; do
    salloc -Q -N2 --ntasks-per-node=4 --gpus-per-task=1 \
        srun -n2 --ntasks-per-node=1 $options sh -c 'echo "[$CUDA_VISIBLE_DEVICES]"'
done
