# shellcheck shell=bash
# scancel and scontrol. ./run defines the helpers.

#: control-scancel-messages
for o in '' x 1x 0 1.x 99999999x 999999 '-v 999999' '-Q 999999' '-s USR1 999999' '-s FOO 1' '-u no-such-user' '-t foo' \
    '-n nothing' --bogus; do
    scancel $o; echo "$o: $?"
done

#: control-scancel-filters
for name in a b c d; do j=$(submit -H -J $name --wrap true); done
r=$(submit -J r -w n3 -o /dev/null --wrap 'sleep 60'); running "$r"
left() { until_true eval '[ -z "$(squeue -h -t CG)" ]'; squeue -h -S j -o %j | paste -sd' '; }
scancel -n a; left; scancel -n b "$j"; left; scancel "$j" --state=RUNNING; left; scancel -w n4; left
scancel -w 'n[2-3]'; left; scancel --jobname=b --me -p main; left; scancel -t PD; left

#: control-scancel-array
j=$(submit -H -a 1-9 --wrap true); scancel "${j}_2" "${j}_[4-5,7]"; squeue -h -r -o %K | sort | paste -sd' '
scancel "${j}_1,${j}_3"; squeue -h -r -o %K | sort | paste -sd' '

#: control-scancel-kill
for o in '-s KILL' -f -b '-b -s KILL' '-f -s TERM'; do
    rm -f up; j=$(submit -o /dev/null --wrap 'touch up; exec sleep 60'); until_true test -e up
    scancel $o "$j"; finished "$j"; echo "$o: $(squeue -h -t all -j "$j" -o %T)"
done

#: control-keywords
for o in foo sh show 'show foo' hold requeue 'ping x' 'hold x' 'RELEASE 999999' 'req 999999' '-Q hold 999999' \
    'wait 999999' 'show hostnames a b' 'SHOW HOSTNAME n[1-2]' 'show hostlist n2,n1,n1' \
    'show hostlistsorted n10,n2,n1'; do
    scontrol $o; echo "$o: $?"
done
SLURM_NODELIST='a[1-2]' scontrol show hostnames

#: control-update-job
j=$(submit -H -t 10 --wrap true); k=$(submit -H --wrap true)
scontrol update job "$j" TimeLimit=+5 name=new COMMENT='a b' NumNodes=2 Nice=7 Dependency="afterok:$k"
squeue -h -j "$j" -o '%l|%j|%k|%D|%y|%E' | mask "$k"
scontrol update JobId="$j" TimeLimit-=3 Dependency= MinMemoryNode=300; squeue -h -j "$j" -o '%l|%m|%E'
for o in '' foo=1 timelimit=x partition=zz dependency=foo; do scontrol update jobid="$j" $o 2>&1 | mask "$j"; done
scontrol requeue "$j" 2>&1 | mask "$j"; scancel "$j"; scontrol hold "$j" 2>&1 | mask "$j"

#: control-holds
j=$(submit -J held --begin=now+1hour --wrap true); reason() { squeue -h -j "$j" -o %r; }
scontrol uhold "$j"; reason; scontrol release name=held; until_true eval '[ "$(reason)" = BeginTime ]'
scontrol update JobId="$j" Priority=0; reason | cut -c1-7

#: control-batch-script
j=$(submit -H --wrap 'echo hi'); scontrol write batch_script "$j" -; scontrol write batch_script "$j" | mask "$j"
tail -1 "slurm-$j.sh"

#: control-update-node-range
j=$(submit -H --wrap true); scontrol update JobId="$j" NumNodes=2-3 QOS=normal
scontrol show job "$j" | grep -oE '(NumNodes|QOS)=[^ ]*'

#: control-update-nodes
trap 'scontrol update NodeName=ALL State=IDLE' EXIT
scontrol update NodeName=ALL State=DRAIN Reason=all; sinfo -h -t idle -o %t | sort -u
for _ in 1 2; do scontrol update NodeName=all State=IDLE; echo "rc $?"; done
scontrol update NodeName=n1 State=FAIL Reason=fan; sinfo -h -R -o '%E %N'
scontrol update NodeName=n2 State=POWER_UP 2>&1 | tail -1

#: control-update-shape
j=$(submit -H -t 5 --wrap 'echo $SLURM_JOB_CPUS_PER_NODE ${PWD##*/}; sleep 60'); mkdir other
scontrol update JobId="$j" CPUsPerTask=4 NumCPUs=4 MinCPUsNode=4
scontrol update JobId="$j" WorkDir="$PWD/other" StdOut="$PWD/new" Deadline=2099-01-01
squeue -h -j "$j" -O Deadline; scontrol release "$j"; until_true test -s new; cat new
scontrol update JobId="$j" EndTime=now+150minutes; squeue -h -j "$j" -o %l | cut -c1-3
