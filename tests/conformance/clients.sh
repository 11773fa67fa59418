# shellcheck shell=bash
# The command lines that other programs send, as they send them. ./run defines the helpers.

#: clients-nextflow
script '#SBATCH -J nf-align_(1)' "#SBATCH -o $PWD/.command.log" '#SBATCH --no-requeue' '#SBATCH --signal B:USR2@30' \
    '#SBATCH -c 2' '#SBATCH -t 01:30:00' '#SBATCH --mem 512M' '#SBATCH -p main' '#SBATCH -A root' \
    'trap "echo stopped; exit 143" TERM INT USR2' 'trap "" USR1' 'touch up; sleep 60 & wait'
j=$(sbatch job.sh | awk '/^Submitted batch job / {print $4}'); until_true test -e up
script '#SBATCH --array 0-2' '#SBATCH -H' '#SBATCH -o /dev/null' '#SBATCH --mem-per-cpu 200M' true
a=$(sbatch <job.sh | awk '{print $4}')
mine() { grep -E "^($j|$a)[ _]" | mask "$j" | mask "$a" ARRAY | sort; }
squeue -h -j "$j" -o '%j|%C|%l|%m|%P|%a'
squeue --noheader -o '%i %t' -t all -p main -u "$(id -un)" | mine
scancel -b -s USR2 "$j"; finished "$j"; grep stopped .command.log; scancel "$j" "${a}_1"; echo "rc $?"
squeue --noheader -o '%i %t' -t all -u "$(id -un)" | grep -v ' CA$' | mine

#: clients-batchspawner
script "#SBATCH --output=$PWD/spawner_%j.log" '#SBATCH --job-name=spawner-jupyterhub' "#SBATCH --chdir=$PWD" \
    '#SBATCH --export=PATH,JUPYTERHUB_API_TOKEN,JUPYTERHUB_USER' '#SBATCH --get-user-env=L' '#SBATCH --partition=main' \
    '#SBATCH --time=8:00:00' '#SBATCH --mem=1G' '#SBATCH --cpus-per-task=2' '#SBATCH --nodelist=n2' 'set -euo pipefail' \
    "trap 'echo SIGTERM received' TERM" \
    "srun sh -c 'echo \"server [\$JUPYTERHUB_API_TOKEN] [\$JUPYTERHUB_USER] [\$OTHER]\"; touch up; exec sleep 60'"
j=$(JUPYTERHUB_API_TOKEN='a b' JUPYTERHUB_USER=ann OTHER=1 sbatch --parsable <job.sh | tail -1 | cut -d';' -f1)
until_true test -e up; squeue -h -j "$j" -o '%T %B'; squeue -h -j "$(submit -H --wrap true)" -o '%T %B'
scancel "$j"; finished "$j"; squeue -h -j "$j" -o '%T %B'; echo "rc $?"; grep -E '^(server|SIGTERM)' "spawner_$j.log"

#: clients-ondemand-queue
export TZ=UTC; us=$'\x1f'; touch in; script 'sleep 60'
r=$(sbatch -w n1 -o /dev/null -t 01:00:00 -n 2 --export ALL,A,B --parsable -M peer <job.sh); r=${r%;*}; running "$r"
h=$(submit -H --priority 7 --requeue --wrap true)
j=$(sbatch -H --no-requeue -D "$PWD" --mail-user a@b --mail-type BEGIN,END -J sys/dashboard -i in -o out -e err -p main \
    --begin 2035-01-20T12:34:56 -A root -t 100:00:00 -a 1-3 --qos normal -n 4 \
    -d "after:$h,afterok:$r,afternotok:$r,afterany:$r" --export NONE --parsable -M peer <job.sh); j=${j%;*}
format=$(printf "%s:$us," Account JobID BatchHost MinCpus NumCPUs MinTmpDisk NumNodes EndTime Dependency Feature ArrayJobID \
    GroupName GroupID OverSubscribe Sockets JobArrayID Cores Name Threads Comment ArrayTaskID TimeLimit TimeLeft MinMemory \
    TimeUsed ReqNodes NodeList Command Contiguous QOS Partition PriorityLong Reason StartTime StateCompact State UserName \
    UserID Reservation SubmitTime WCKey Licenses CoreSpec Nice SchedNodes SCT WorkDir tres-alloc tres-per-node)
for job in "$j" "$r"; do
    squeue --all --states=all --noconvert -O "$format" -u "$(id -un)" -j "$job" -M peer | tr "$us" '|' |
        awk -F'|' -v OFS='|' 'NR > 2 {$1 = $12 = $13 = $23 = $25 = $32 = $37 = $38 = "?"} 1' |
        sed -E 's/20[0-2][0-9]-[0-9-]+T[0-9:]+/TIME/g' | mask "$j" | mask "$r" FIRST | mask "$h" HELD
done
for verb in release hold; do scontrol $verb "$j" -M peer; echo "rc $?"; done; scancel "$j" -M peer; echo "rc $?"
for verb in hold release; do scontrol $verb 99999999 -M peer 2>&1 | grep -c 'Invalid job id specified'; done
squeue --all --states=all --noconvert -O "JobID:$us," -j 99999999 -M peer >/dev/null; echo "rc $?"

#: clients-ondemand-cluster
us=$'\x1f' rs=$'\x1e'; j=$(submit -w n1 -n2 -J 'a b' -t 90 --mem=1536 -o /dev/null --wrap true); recorded "$j"
fields=User,Group,JobId,JobName,Elapsed,ReqMem,AllocCPUS,ReqCPUS,Timelimit,State,TotalCPU,MaxRSS,Partition,Submit,Start,End,ReqTRES
for o in '' "--allocations --state COMPLETED,FAILED -S $(date -d yesterday +%F) -E $(date -d tomorrow +%F)"; do
    sacct -P --delimiter "$us" -n --units G $o -o $fields -j "$j" -M peer | cut -d"$us" -f3,4,6-10,13,17- | tr "$us" '|' | mask "$j"
done
{ sinfo '-aho %F/%C' -M peer; sinfo -ahNO nodehost:100,gres:512,gresused:512,statelong -M peer | awk '{print length, NF, $2, $NF}'
  sinfo -ho "$rs%c$us%n$us%f" -n n1 -M peer | cut -d"$us" -f1,3; } | tr "$rs$us" '>|'
scontrol show part -o -M peer | tr ' ' '\n' | grep -E '^(PartitionName|Allow(Accounts|Qos)|Deny.*|TRES)=|^[^=]+=?$'

#: clients-xdmod
export TZ=UTC; name="a|b $RANDOM$$"; start=$(date +%FT%T)
submit -J "$name" -w n1 -n2 -t 90 --mem=1G -o /dev/null --wrap 'exit 3' >id
submit -J "$name" -w n2 -a 4 -t 1-0 -o /dev/null --wrap true >>id
c=$(submit -J "$name" -H -t 5 --wrap true); scancel "$c"; for j in $(cat id); do recorded "$j"; done
fields=jobid,jobidraw,cluster,partition,qos,account,group,gid,user,uid,submit,eligible,start,end,elapsed,exitcode,state
for from in "$start" 1970-01-02T00:00:00; do
    sacct --allusers --parsable2 --noheader --allocations --duplicates --clusters peer \
        --format $fields,nnodes,ncpus,reqcpus,reqmem,reqtres,alloctres,timelimit,nodelist,jobname \
        --starttime "$from" --endtime "$(date -d 1minute +%FT%T)" | grep -F "$name" | cut -d'|' -f1-5,11- |
        sed -E 's/^[0-9]+(_4)?[|][0-9]+/JOB\1|RAW/; s/[0-9-]{10}T[0-9:]{8}/TIME/g; s/TIME[|][0-9:]{8}/TIME|ELAPSED/; s/ (by )?[0-9]+/ \1N/g'
done

#: clients-exporter
r=$(submit -w n1 -n3 -A "$(id -un)" -o /dev/null --wrap 'sleep 60'); running "$r"; a=$(submit -H -A "$(id -un)" -a 1-2 --wrap true)
mine() { grep -E "^ ($r|$a)[,|]" | mask "$r" | mask "$a" ARRAY | sed "s/$(id -un)/USER/" | uniq; }
squeue -a -r -h '-o %A,%T,%r' --states=all | mine | sed 's/Held.*/Held/'
squeue -a -r -h '-o %A|%a|%T|%C' | mine; squeue -a -r -h '-o %A|%u|%T|%C' | mine; squeue -a -r -h -o%P --states=PENDING
sinfo -h '-o %C'; sinfo -h '-o %D,%T'; sinfo -h -o%R,%C; sinfo -h -N -O NodeList,AllocMem,Memory,CPUsState,StateLong
sinfo -h '-o "%n %G"' -n n1 | sed 's/"[^ ]* /"HOST /'
sacct -a -X --format=Allocgres --state=RUNNING --noheader --parsable2; echo "rc $?"
sshare -n -P -o account,fairshare | head -1
sdiag | grep -E '^(Server thread|Agent queue|DBD Agent)|^\s+(Last cycle|Total backfilled)' | cut -d: -f1 | LC_ALL=C sort -u

#: clients-lightning-and-jax
show() { echo "echo $1 $(printf '%s=${SLURM_%s-unset} ' $(printf '%s\n' "${@:2}" | sed p))"; }
show task PROCID LOCALID NODEID NTASKS NTASKS_PER_NODE NNODES NODELIST STEP_NODELIST JOB_NAME JOB_ID >task.sh
script "$(show script NTASKS STEP_NODELIST STEP_ID)" 'srun sh task.sh | sort' 'srun -N1 -n1 -w n3 sh task.sh'
j=$(submit -o o -J train -w 'n[2-3]' --nodes=2 --ntasks-per-node=2 job.sh); finished "$j"; mask "$j" <o
echo 'srun -n1 sh task.sh' | SHELL=/bin/bash salloc -Q -w n1 | sed 's/JOB_ID=.*//'

#: clients-lightning-requeues-itself
cat >task.sh <<'TASK'
[ "$SLURM_RESTART_COUNT" ] && { echo "rank $SLURM_PROCID resumed"; exit; }
trap 'echo "rank $SLURM_PROCID saved"; touch saved$SLURM_PROCID' USR1; trap exit TERM; touch "up$SLURM_PROCID"
until [ -e saved0 -a -e saved1 ]; do sleep 0.1; done
[ "$SLURM_PROCID" = 0 ] && scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
while :; do sleep 0.1; done
TASK
j=$(submit -o o --open-mode=append -a 7 -N2 --signal=SIGUSR1@90 -t 60 --wrap 'srun bash task.sh')
until_true test -e up0 -a -e up1; scancel -s USR1 "${j}_7"; until_true in_state "$j" PENDING
sleep 3; scontrol update JobId="$j" StartTime=now; finished "$j"; grep '^rank' o | sort

#: clients-mpi-launchers
cat >job.sh <<'JOB'
#!/bin/bash
echo "$SLURM_NODELIST $SLURM_NNODES $SLURM_TASKS_PER_NODE $SLURM_JOB_CPUS_PER_NODE"
who='echo $SLURM_NODEID $SLURMD_NODENAME "$@"'
srun --ntasks-per-node=1 --kill-on-bad-exit --cpu_bind=none --ntasks=3 sh -c "$who" 2>&1 </dev/null | sort
SLURM_EXTERNAL_LAUNCHER=1 srun --nodelist n2,n3 -N 2 -n 2 --input none sh -c "$who" proxy --proxy-id -1 | sort
unset SLURM_JOB_NUM_NODES SLURM_NNODES SLURM_JOB_NODELIST SLURM_NODELIST SLURM_TASKS_PER_NODE
srun --ntasks-per-node=1 --no-kill --kill-on-bad-exit=0 --mpi=none --cpu-bind=none --jobid="$SLURM_JOB_ID" \
    --nodes=2 --nodelist=n1,n3 --ntasks=2 sh -c "$who" </dev/null | sort
JOB
sbatch -Q -W -o o -w 'n[1-3]' -N3 --ntasks-per-node=2 job.sh; grep -v 'support for cpu binding' o

#: clients-workflow-queries
name=u$RANDOM$$; j=$(sbatch --parsable --job-name "$name" --output /dev/null --export=ALL --comment rule_a -C '' --qos= --qos=normal \
    --clusters peer --ntasks=1 --cpus-per-task=1 -w n1 --wrap=false); j=${j%;*}; recorded "$j"
{ sacct -X --parsable2 --clusters all --noheader --format=JobIdRaw,State --starttime "$(date +%FT%H:00 -d '1 hour ago')" --endtime now --name "$name"
  squeue '--format=%i|%T' --states=all --noheader --name "$name"; sacct -j "$j" -n -X -o nodelist%-256 | awk '{print length, $1}'
  sacct -j "$j.0" --format=Reason --noheader; sacct --clusters=peer -X --noheader --format=jobid,state%20 --job "$j,99999999" | xargs
  squeue --clusters=peer --noheader '--format=%i %t' --job "$j,99999999"; squeue -O JobArrayID,StateCompact,Reason -t all --me | grep -E "^(JOBID|$j )" | xargs
  SLURM_TIME_FORMAT=%s sacct -M peer -S "$(date +%F -d yesterday)" -P -j "$j" -o jobid,state,exitcode,end,nodelist | sed -E 's/[0-9]{10}/END/'
  squeue -t all -h -j "$j" -o '%%i|%%T|%%N|%%r'; scancel "$j" --clusters=all; echo "rc $?"; scancel -Q "$j"; echo "rc $?"; } | mask "$j"
sacct -nu "$(id -un)" -o Account%256 '|' tail -1 2>&1 | head -1
srun -N2 --test-only true 2>&1 >/dev/null | grep -o 'partition main.*' | sed 's/$/$/'
scontrol -a show -o nodes n1 | grep -oE '(NodeName|Partitions|ActiveFeatures|State)=[^ ]*' | xargs
scontrol -a show -o partitions | grep -o 'Default=YES'

#: clients-script-spellings
while IFS= read -r line; do
    script "#SBATCH $line" true; j=$(submit -H job.sh) && echo "$line: $(squeue -h -j "${j%;*}" -o '%j|%D|%C|%m|%l|%K|%x')"
done <<'LINES'
--mail-type="END" --mail-type=begin --mail-type=end -q normal
--mem 6144 -t 60
--mem=15g -t 1-0
--mem 4Gb -t 0-2
--mem=2GB -t 3-0:00
--mem=1048576K -t 0-02:00
-t 300:00:00 --ntasks-per-core=1 --exclusive
--time=0:10:0 --ntasks-per-socket=1 --hint=multithread
--exclude=n1,n[3-4] --array=1-1
--array=0-29%6 --nodes=1-1 --job-name=run_%a
--signal=B:USR1@300 --export=ALL,K=V --cluster=peer
--wckey=submitit --signal=USR2@90 --open-mode=append
--oversubscribe
LINES
for line in '--job-name = X' $'\xe2\x80\x93time=5' '--res none'; do script "#SBATCH $line" true; sbatch -H job.sh 2>/dev/null; echo "rc $?"; done

#: clients-script-bodies
mkdir logs; n=0
for shebang in '#!/bin/bash -l' '#!/bin/bash --login' '#!/bin/bash -e' '#! /bin/bash' '#! /usr/bin/env bash'; do
    printf '%s\n\n#SBATCH -J %s\n#SBATCH -o logs/%%x-%%A-%%a-%%J\nfalse; echo "$1 $(shopt -q login_shell && echo login)"' "$shebang" $((n += 1)) >job.sh
    submit job.sh "$shebang" >/dev/null
done
script 'for i in 1 2; do srun -N1 -n1 -c2 sh -c "touch $i; until [ -e 1 -a -e 2 ]; do sleep 0.1; done; echo beside" & done; wait' \
    'for i in 3 4; do srun --mpi=none --overlap -n1 sh -c "touch $i; until [ -e 3 -a -e 4 ]; do sleep 0.1; done; echo over" & done; wait' \
    'scontrol show job $SLURM_JOB_ID | grep -o "JobState=[A-Z]*"' 'echo "$SLURM_SUBMIT_DIR $(test -w "$TMPDIR" && echo tmp) $SLURM_CPUS_ON_NODE"' \
    'sbatch -Q -o inner -d afterok:$SLURM_JOB_ID --wrap "echo \$SLURM_JOB_NAME"'
unset TMPDIR; submit -o o -N1 -n2 -c2 --mem-per-cpu=50 job.sh >/dev/null; until_true test -e inner; finished
tail -v logs/* | grep . | sed -E 's/-[0-9]+(-[0-9]+-)[0-9]+/-JOB\1JOB/'; cat o inner | mask none

#: clients-time-min
j=$(submit -H -t 60 --time-min=10 --wrap true); squeue -h -j "$j" -O TimeLimit:9,MinTime:; scontrol show job "$j" | grep -o 'TimeMin=.*'
scontrol update JobId="$j" TimeMin=20; squeue -h -j "$j" -O MinTime:; scancel "$j"
sbatch -t 10 --time-min=20 --wrap true 2>&1 | tail -1
a=$(submit -N3 --exclusive -t 30 -o /dev/null --wrap 'sleep 60'); running "$a"
b=$(submit -N4 --exclusive -t 30 --wrap true); long=$(submit -t 120 --time-min=40 --wrap true)
j=$(submit -t 120 --time-min=10 -o /dev/null --wrap 'sleep 60'); running "$j"
squeue -h -j "$j" -o %l | sed -E 's/^([12][0-9]|30):00$/from 10 to 30/'; squeue -h -j "$long" -o '%T %l'; scancel "$b" "$long"

#: clients-aiida-and-qtoolkit
j=$(submit -H --wrap true)
for ids in "$j,$j" 99999999,99999999 99999999_1,99999999_1 99999999; do
    SLURM_TIME_FORMAT=standard squeue --noheader -o '%i^^^%t^^^%B' --jobs="$ids"; echo "rc $?"
done 2>&1 | mask "$j"
scancel -v "$j" 2>&1 | mask "$j"
