# shellcheck shell=bash
# Cases for ./run, whose PRELUDE defines the helpers. A name's prefix is its area.

#: core-submit
sbatch --wrap 'echo out; echo err >&2' >said; j=$(awk '{print $4}' said); finished "$j"
mask "$j" <said; cat "slurm-$j.out"

#: core-directives
script '#SBATCH -J "two words"  # a comment' '' '# prose' '#SBATCH -N2 --ntasks-per-node 3' \
    '#SBATCH --cpus-per-t=2' '#SBATCH --mem=2gb' '#SBATCH --time=1-2' '##SBATCH -N3' 'true' '#SBATCH -N4'
j=$(submit -H job.sh); squeue -h -j "$j" -o '%j|%D|%C|%m|%l|%T|%r'

#: core-option-precedence
script '#SBATCH -J script' '#SBATCH -t 10' '#SBATCH -c 2' 'true'
j=$(SBATCH_JOB_NAME=env SBATCH_TIMELIMIT=20 submit -H -t 30 job.sh); squeue -h -j "$j" -o '%j %l %c'

#: core-time-spellings
for t in 5 5:30 1:02:03 2-3 2-3:04 2-3:04:05 0 UNLIMITED; do
    squeue -h -j "$(submit -H -t $t --wrap true)" -o "$t %l"
done

#: core-stdin-and-arguments
j=$(printf '#!/bin/sh\necho from stdin\n' | submit -o a); finished "$j"
script 'printf "[%s]" "$@"; echo'; j=$(submit -o b job.sh -N 'x y' ''); finished "$j"; cat a b

#: core-batch-environment
script 'env | grep -E "^SLURM_(JOB_(ID|NAME|NODELIST|NUM_NODES|PARTITION|CPUS_PER_NODE)|JOBID|NNODES|NODELIST|NTASKS|NPROCS|NTASKS_PER_NODE|TASKS_PER_NODE|CPUS_PER_TASK|CPUS_ON_NODE|MEM_PER_NODE|SUBMIT_DIR|CLUSTER_NAME|PROCID|LOCALID|NODEID)=|^SLURMD_NODENAME" | LC_ALL=C sort'
j=$(submit -o o -w 'n[2-3]' -N2 --ntasks-per-node=3 -c2 --mem=1G job.sh); finished "$j"; mask "$j" <o

#: core-export
export A=1 B=2
for e in ALL NONE A ALL,B=3,C=4; do sbatch -Q -W -o o --export=$e --wrap 'echo "$A,$B,$C"'; echo "$e $(cat o)"; done

#: core-output-patterns
mkdir work; echo old >work/keep
j=$(submit -J name -D work -o '%x-%j-%%.out' -e '%x.err' --wrap 'pwd; echo e >&2'); finished "$j"
sbatch -Q -W -D work -o keep --open-mode=append --wrap 'echo new'
tail -v work/* | mask "$j"

#: core-wait-exit-code
sbatch -Q -W -o /dev/null --wrap 'exit 7'; echo "rc $?"

#: core-refusals
sbatch -p nowhere --wrap true 2>&1 | tail -1; echo 'echo hi' >bare.sh; sbatch bare.sh 2>/dev/null; echo "rc $?"
sbatch missing.sh; echo "rc $?"; sbatch -t soon --wrap true; echo "rc $?"
sbatch --mem=99G --wrap true 2>&1 | tail -1; squeue -j 99999999; echo "rc $?"

#: core-squeue-layout
j=$(submit -J a-rather-long-name -w 'n[1-2]' -N2 -o /dev/null --wrap 'sleep 60'); running "$j"
squeue | head -1; squeue -h -o '%.9P|%.8j|%6j|%2t|%.6D|%R|%N'; squeue -O 'Name:6,StateCompact:4,NumCPUs:.5'

#: core-sinfo
j=$(submit -w n1 --exclusive -o /dev/null --wrap 'sleep 60'); k=$(submit -w n2 -o /dev/null --wrap 'sleep 60')
running "$j"; running "$k"; sinfo; sinfo -N -h -o '%N %T %C %m'; sinfo -s

#: core-show-job
j=$(submit -H -J x -N2 -n4 -t 90 --comment=why --wrap true)
scontrol -o show job "$j" | tr ' ' '\n' | grep -E '^(JobId|JobName|JobState|Reason|ExitCode|TimeLimit|Partition|NumTasks|Comment|WorkDir|StdOut)=' | mask "$j"

#: core-hostlists
scontrol show hostnames 'a[08-10],b[1-2]c[3,5],d'; scontrol show hostlist n1,n2,n3,n5,m01,m02

#: core-array
j=$(submit -H --array=1-7:2,10%2 -o '%A_%a' --wrap 'echo $SLURM_ARRAY_TASK_ID $SLURM_ARRAY_TASK_COUNT $SLURM_ARRAY_TASK_MIN $SLURM_ARRAY_TASK_MAX')
squeue -h -o %i | mask "$j"; squeue -h -r -o %i | mask "$j"; scancel "${j}_5"; scontrol release "$j"; finished "$j"; tail -v ./* | mask "$j"

#: core-dependencies
a=$(submit -H -o /dev/null --wrap 'exit 1')
ok=$(submit -d "afterok:$a" -o ok --wrap true); bad=$(submit -d "afternotok:$a" -o notok --wrap true)
any=$(submit -d "afterany:$a:$bad" -o any --wrap true); scontrol release "$a"; finished "$any"
ls; until_true eval "squeue -h -j $ok -o %r | grep DependencyNever"

#: core-history
script 'srun -n2 true' 'srun -n1 -J second sh -c "exit 3" 2>/dev/null' 'exit 2'
j=$(submit -n2 -w n1 -o /dev/null job.sh); recorded "$j"
sacct -P -j "$j" -o JobID,JobName,Partition,AllocCPUS,State,ExitCode,NodeList | mask "$j"; sacct -X -j "$j" -o JobName%12,State,ExitCode

#: core-cancel
j=$(submit -o /dev/null --wrap 'touch up; exec sleep 60'); until_true test -e up; scancel "$j"; recorded "$j"
sacct -nP -j "$j" -o JobID,State,ExitCode | mask "$j" | mask "$(id -u)" UID | cut -d'|' -f1,2

#: core-time-limit
j=$(submit -t 1 -o o --wrap 'sleep 600'); sleep 65; finished "$j"; recorded "$j"
sacct -nPX -j "$j" -o State; grep -o 'DUE TO TIME LIMIT' o

#: step-layout
for d in block cyclic; do srun -w 'n[1-3]' --exclusive -N3 -n7 -m $d sh -c 'echo $SLURM_PROCID $SLURM_NODEID $SLURM_LOCALID $SLURMD_NODENAME' | sort | paste -sd,; done

#: step-io
echo hello | srun -n2 -l cat | sort; srun -n2 -o 'task%t' sh -c 'echo $SLURM_PROCID'; tail -v task*
srun head -c 20000000 /dev/zero | wc -c

#: step-exit-codes
srun -n3 sh -c 'exit $SLURM_PROCID' 2>/dev/null; echo "rc $?"; srun sh -c 'kill -9 $$' 2>/dev/null; echo "rc $?"
srun -n2 -K sh -c '[ $SLURM_PROCID = 0 ] && exit 4; sleep 50' 2>/dev/null; echo "rc nonzero $(($? > 0)), quick $((SECONDS < 30))"

#: step-inherits-allocation
sbatch -Q -W -o o -N2 --ntasks-per-node=2 --wrap 'srun sh -c "echo \$SLURM_STEP_ID \$SLURM_NTASKS"; srun -N1 -n1 sh -c "echo \$SLURM_STEP_ID \$SLURM_STEP_NUM_TASKS"'; cat o

#: step-signal-reaches-steps-only
script 'trap "echo shell got it" USR1' "srun bash -c 'trap \"echo task got it; exit\" USR1; touch up; while sleep 0.1; do :; done 2>/dev/null' &" 'wait'
j=$(submit -o o job.sh); until_true test -e up; scancel -s USR1 "$j"; finished "$j"; grep 'got it' o

#: step-signal-batch-shell
script 'trap "echo shell got it; exit" USR1' 'touch up; while sleep 0.1; do :; done'
j=$(submit -o o job.sh); until_true test -e up; scancel -b -s USR1 "$j"; finished "$j"; grep 'got it' o

#: step-cancel-one
j=$(submit -o o --wrap 'srun sh -c "touch up; exec sleep 60" 2>/dev/null; echo job went on'); until_true test -e up
scancel "$j.0"; recorded "$j"; grep 'went on' o; sacct -nP -j "$j" -o JobID,State | cut -d' ' -f1 | mask "$j"

#: step-allocation-waits
j=$(submit -N4 --exclusive -o /dev/null --wrap 'sleep 4'); running "$j"
salloc --immediate=1 true 2>/dev/null; echo "rc $?"
salloc -N2 sh -c 'echo $SLURM_JOB_ID >id; srun echo in; exit 5' >o 2>&1; echo "rc $?"; grep -E 'queued|allocated|Granted|Relinq|^in' o | mask "$(cat id)"

#: step-wait-job
j=$(submit -o /dev/null --wrap 'sleep 60'); running "$j"; scontrol wait_job "$j" 2>/dev/null; echo "rc $?"
scontrol wait_job nonsense 2>/dev/null; echo "rc $?"

#: step-shrink
script 'scontrol update JobId=$SLURM_JOB_ID NumNodes=2 >said' 'source ./slurm_job_${SLURM_JOB_ID}_resize.sh' \
    'echo $SLURM_JOB_NODELIST $SLURM_NNODES $SLURM_JOB_CPUS_PER_NODE "[$SLURM_NTASKS]"' 'squeue -h -j $SLURM_JOB_ID -o %D'
j=$(submit -N4 -n8 --ntasks-per-node=2 -o o job.sh); finished "$j"; cat said o | mask "$j"; stat -c '%a %n' slurm_job_* | mask "$j"

#: step-mpi
printf '%s\n' '#include <mpi.h>' '#include <stdio.h>' 'int main(){int r,s;MPI_Init(0,0);MPI_Comm_rank(MPI_COMM_WORLD,&r);' \
    'MPI_Allreduce(&r,&s,1,MPI_INT,MPI_SUM,MPI_COMM_WORLD);printf("%d sum %d\n",r,s);return MPI_Finalize();}' >m.c
mpicc.mpich m.c -o m && srun --mpi=pmi2 -N2 -n4 ./m | grep sum | sort

#: sched-requeue
j=$(submit --requeue -o o --open-mode=append --wrap 'echo "run ${SLURM_RESTART_COUNT:-0}"; [ -e up ] || { touch up; exec sleep 60; }')
until_true test -e up; sleep 2; scontrol requeue "$j"; until_true in_state "$j" PENDING; sleep 3; scontrol update JobId="$j" StartTime=now; finished "$j"; grep '^run' o

#: sched-drain
scontrol update NodeName=n2 State=DRAIN Reason='bad fan'; sinfo -h -R -o '%N %E'; sinfo -h -n n2 -o %T
j=$(submit -N4 -o /dev/null --wrap true); sleep 2; squeue -h -o %T; scontrol update NodeName=n2 State=RESUME; finished "$j"

#: sched-update
j=$(submit -H -t 5 --wrap true); scontrol update JobId="$j" TimeLimit=2:00:00 JobName=renamed; squeue -h -o '%j %l'
