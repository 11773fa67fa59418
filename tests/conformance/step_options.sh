# shellcheck shell=bash
# How srun's options combine with those that it inherits. ./run defines the helpers.

#: step-options-override-inherited
script 'for o in "" -n1 -n2 -n3 "-N2 -n2" "-N1 -n1" -wn2 "-wn2 -n1" "-c2 -n3" "-r1 -N1 -n1" "-N1 -n1 --exclusive" -n7 \' \
    '"--ntasks-per-node=1 --kill-on-bad-exit --mpi=none --nodes=2 --nodelist=n2,n3 --ntasks=2" "-N 3 -n 3 --input none"; do' \
    'echo "$o: $(srun $o sh -c "echo \$SLURM_PROCID\$SLURMD_NODENAME:\$SLURM_CPUS_ON_NODE" 2>&1 | sort | paste -sd" ")"; done'
j=$(submit -o o -N3 -w 'n[1-3]' --ntasks-per-node=2 job.sh); finished "$j"; mask "$j" <o

#: step-options-job-id-alone
script 'for v in $(env | grep -o "^SLURM_[A-Z_]*" | grep -vE "_JOB_ID$|_CONF$"); do unset $v; done' \
    'echo "echo \$SLURM_NTASKS \$SLURM_CPUS_PER_TASK" | srun -n1 --cpus-per-task=2 --nodes=1 sh -s'
j=$(submit -o o -n2 -c2 job.sh); finished "$j"; cat o

#: step-options-multi-prog
printf '%s\n' '# ranks' '1,3 echo odd %t %o' '' '* echo rest %t' >conf; srun -n4 -l --multi-prog conf x | sort
echo '0-1 echo %t' >conf; srun --multi-prog conf | sort; srun -n3 --multi-prog conf; srun -n1 --multi-prog conf
printf '0 a\n0 b\n' >conf; srun --multi-prog conf; srun --multi-prog missing; echo "rc $?"

#: step-options-arbitrary
srun -m arbitrary -w n2,n1,n2 -l printenv SLURMD_NODENAME | sort
printf 'n3\nn1*2 # twice\n' >hosts; SLURM_HOSTFILE=hosts srun -n3 -l printenv SLURMD_NODENAME | sort

#: step-options-streams
both='echo out$SLURM_PROCID; echo err$SLURM_PROCID >&2'
echo line | srun -n2 -i 1 -l cat; echo line | srun -n2 -i none cat; srun -n2 -o none sh -c "$both"
srun -n2 -o one sh -c "$both"; sort one; srun -n2 -o none -e e sh -c "$both"; sort e
srun -n1 -o one --open-mode=append echo more; wc -l <one; srun -n2 -i one wc -l

#: step-options-export
export A=1 B=2
for e in ALL,A=3 B NONE; do srun --export=$e /bin/sh -c 'echo "$A,$B"'; done

#: step-options-refusals
for o in '' '-nx true' '--bogus true' '-r1 true' '-Kx true' '--signal=B:USR1 true'; do srun $o; echo "$o: $?"; done
salloc -Kfoo true; echo "rc $?"

#: step-options-job-name
salloc -Q -J job sh -c 'srun -J step printenv SLURM_JOB_NAME; SLURM_JOB_NAME=bash srun printenv SLURM_JOB_NAME'

#: step-options-as-many-tasks-as-fit
srun --exclusive -c2 echo | wc -l; salloc -Q -N2 -c4 srun -c2 echo | wc -l

#: step-options-preserve-env
salloc -Q -N2 -n4 srun -E -N1 -n1 sh -c 'echo $SLURM_NNODES $SLURM_NTASKS $SLURM_TASKS_PER_NODE $SLURM_STEP_NUM_TASKS'

#: packed-tasks
where() { srun -Q "$@" printenv SLURMD_NODENAME | sort | uniq -c | xargs; }
export -f where
salloc -Q -N3 --exclusive bash -c 'where -n12 -m pack; where -N3 -n12 -m pack; where -n20 -m block:block,Pack; where -n12 -m block,nopack'
salloc -Q -N2 --exclusive -m block,pack bash -c 'where -n10'

#: wishes-about-hardware
for option in --accel-bind=g --core-spec=1 --exclusive=user; do
    srun "$option" echo "$option" 2>/dev/null
done

#: sbcast
head -c 3000000 /dev/urandom >'a %j'; chmod 751 'a %j'; touch -d @1500000000 'a %j'; : >empty
script 'try() { sbcast "$@" 2>err; echo "$* $? $(grep -oE "File exists|No such file" err | head -1)"; }' \
    'try -p "a %j" copy; stat -c "%a %Y" copy; cmp copy "a %j"' 'try empty copy; try -f empty copy; wc -c <copy' \
    'try none x; try empty none/x; try empty ./; try . x; try empty; rm err; ls -A'
salloc -Q bash job.sh
