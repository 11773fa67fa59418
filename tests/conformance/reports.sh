# shellcheck shell=bash
# squeue, sinfo, sacct, sstat and scontrol show. Slurm gives a running job with no time limit one of a
# year or none, by chance, so jobs here that show theirs have one.

#: reports-squeue-letters
j=$(submit -H -J rich -N2-3 -n4 -c2 -t 90 --mem=1536 --comment='why not' --wckey=key --nice=5 -w n1 -x n4 --wrap true)
squeue -o %all | head -1
squeue -o '%b|%c|%d|%e|%f|%h|%j|%k|%l|%m|%n|%o|%p|%q|%r|%s|%t|%v|%w|%x|%y|%z'
squeue -o '%B|%C|%D|%E|%H|%I|%J|%K|%L|%M|%N|%O|%P|%Q|%R|%S|%T|%W|%X|%Y'; squeue -o '%i|%A|%F|%Z' | sed "s#$PWD#DIR#" | mask "$j" | mask "$j"
squeue --noconvert -h -o %m

#: reports-squeue-names
j=$(submit -H -N2 --ntasks-per-node=2 --exclusive --no-requeue -o 'o%j' --deadline=2037-01-01 -t 5 --wrap true)
for f in AccrueTime admin_comment BatchFlag BoardsPerNode BurstBuffer Cluster Container cpus-per-task Deadline \
    DelayBoot DerivedEC EligibleTime exit_code HetJobID MaxCPUs MaxNodes MCSLabel MinCpus MinTime Network \
    NTPerCore NTPerNode NumTasks Origin OverSubscribe Profile Reboot Requeue ResizeTime RestartCnt SiblingsViableRaw \
    STDERR STDIN STDOUT tres-alloc tres-per-node tres-per-task Wait4Switch; do
    squeue -O "$f:" | paste -sd=
done | sed "s#$PWD#DIR#"

#: reports-squeue-format-syntax
submit -H -J a-long-name -t 2-0 --wrap true >/dev/null
for f in '%%j|%%T' 'a%jb%5jc%.5Pd' ' %j' '"%j","%t"' '%j %' '%3l|%.3l|%.3j|%.15j|' '%-5j|%@x' abc; do squeue -o "$f"; done
for f in name,state name:,state: name:.5x,state:0, 'NAME: ,bogus,State:|a:b'; do squeue -O "$f" | sed 's/$/$/'; done
SQUEUE_FORMAT=%j squeue; SQUEUE_FORMAT2=name:4 squeue; SQUEUE_FORMAT=%j squeue -o %T
squeue -l | sed -n 2p; squeue --start | head -1; squeue -s; squeue -M peer -o %j

#: reports-squeue-refusals
for o in '-t bogus' '-j x' '-w n9' '-s 3' '-o %i -O name' '-l -o %i' '-u no-such-user' '-j 99999998,99999999'; do
    squeue -h $o; echo "rc $?"
done

#: reports-squeue-filters-and-order
a=$(submit -J alpha -w n2 -t 10 -o /dev/null --wrap 'sleep 60'); submit -J Beta -H -t 30 --wrap true >/dev/null
submit -J gamma -b now+1hour -t 20 --wrap true >/dev/null; d=$(submit -J delta -o /dev/null --wrap 'exit 1')
running "$a"; finished "$d"; until_true eval 'squeue -h -o %r | grep -q BeginTime'
for o in '' '-S j' '-S -l' '-S t,-j' '-t pd' '-t R,suspended' '-n BETA,gamma' '-w n[2-3]' '-p none' '--me -t running' '-q normal -t r' '-R none' --start; do
    echo "$o: $(squeue -h -o %j $o | xargs)"
done
SQUEUE_STATES=R squeue -h -o %j; squeue -h -j "$d" -o %j; squeue -h -t all --job "$d,$a" -o '%j %t %R'

#: reports-squeue-arrays
tidy() { sed -E 's/[0-9]+_/JOB_/; s/(JobId=)[0-9]+/\1JOB/g'; }
j=$(submit -H --array=1-199:2,300 --wrap true); l=$(submit -H --array=0-20:5%2 --wrap true)
squeue -h -j "$j" -o %K; SLURM_BITSTR_LEN=12 squeue -h -j "$j" -o '%i %K' | tidy; SLURM_BITSTR_LEN=0 squeue -h -j "$j" -o %K | wc -c
for a in 3 1,2 0-10:2 0-12:2 0-100:25; do squeue -h -j "$(submit -H --array=$a --wrap true)" -o '%i %K' | tidy; done
squeue -h -j "$l" -o '%i %K' | tidy; squeue -h -r -j "$l" -o '%i %K' | tidy
for t in "${l}_5" "${l}_5,${l}_15" "${l}_6"; do squeue -h -j "$t" -o %i | tidy; done
scontrol -o show job "$l" | cut -d' ' -f1-5 | tidy; scontrol show job "${l}_6" | tidy

#: reports-squeue-dependencies
a=$(submit -H --wrap true); b=$(submit -H --array=1-2 --wrap true); f=$(submit -o /dev/null --wrap false); finished "$f"
for d in "afterok:$a,afterany:$b" "after:$a+5?afternotok:${b}_1" "afterok:$f,afterany:$a" singleton; do
    j=$(submit -d "$d" --wrap true); until_true eval "squeue -h -j $j -o %r | grep -q Dep"
    [[ $d = afterok:$f,* ]] && until_true eval "squeue -h -j $j -o %r | grep -q Never"
    squeue -h -j "$j" -o '%r %E' | sed -E "s/:$a([+(])/:A\1/; s/:${b}_/:B_/; s/:$f\(/:F(/"
done

#: reports-steps
tidy() { sed -E "s/(^|[ =])$j[.]/\1JOB./"; }
j=$(submit -N2 -n3 -w 'n[1-2]' -o /dev/null --wrap 'srun -J work -t 9 sleep 60'); until_true has_step "$j.0"
squeue -s -o '%i|%j|%A|%l|%N|%P' | tidy; squeue -h -s "$j.0" -O stepid:,stepname:.6,numcpus:.2,stepstate:.8 | tidy
scontrol show step "$j.0" | grep -E 'State|Nodes|TRES' | tidy; scontrol show step "$j.7" | tidy
until_true eval "sstat -nP -j $j -o NTasks 2>/dev/null | grep -q 3"
sstat -P -j "$j" -o JobID,NTasks,Nodelist | tidy; sstat -nPa -j "$j" -o JobID | tidy
sstat -nPi -j "$j" | cut -d'|' -f1,2 | tidy; sstat -n -j "$j.7" 2>&1 | tidy; sstat -j 99999999; sstat; echo "rc $?"

#: reports-sinfo-formats
sinfo -l | tail -n +2; sinfo -N; sinfo -Nl | tail -n +2; sinfo -o %all | head -1; sinfo -T; sinfo -R
sinfo -o '%a|%A|%b|%B|%c|%C|%d|%D|%E|%f|%F|%g|%G|%h|%H|%I|%l|%L|%m|%M|%N|%p|%P|%r|%R|%s|%S|%t|%T|%u|%U|%V|%w|%X|%Y|%Z|%z'
sinfo -h '-o %C'; sinfo '-aho %F/%C'; sinfo -h -o%R,%C; sinfo -o '%3P|%.7P|%3N|%Q'; SINFO_FORMAT=%N sinfo
sinfo -h -N -O NodeList,AllocMem,Memory,CPUsState,StateLong; sinfo -t down; sinfo -s -n n9; sinfo -p none; sinfo -hN -S -N -o %N

#: reports-sinfo-states
a=$(submit -w n1 -n3 -o /dev/null --wrap 'sleep 60'); b=$(submit -w n2 -o /dev/null --wrap 'sleep 60'); running "$a"; running "$b"
scontrol update NodeName=n1,n3 State=DRAIN Reason='bad fan'; scontrol update NodeName=n4 State=DOWN Reason=dead
sinfo; sinfo -o '%C %F %T'; sinfo -h -O StateComplete:,NodeList:.8; sinfo -R -o '%E|%N'; sinfo -s
for t in idle alloc mix drain drained draining down 'idle&drain'; do echo "$t: $(sinfo -h -t "$t" -o %N)"; done
scontrol show node n1,n4 | grep -E 'State=|Reason=|AllocTRES' | sed 's/ \[.*//'
scontrol update NodeName=n1,n3,n4 State=RESUME; until_true eval '! sinfo -h -o %t | grep -q "[*]"'

#: reports-show-job
script true; j=$(submit -H -J rich -N2-3 -n4 -c2 -t 90 --mem=2G --comment='why not' --nice=5 -w n1 -x n4 -o 'o%j' -e 'e%x' \
    --mail-type=END,FAIL --mail-user=a@b --no-requeue job.sh)
tidy() { sed -E 's/20[0-9-]+T[0-9:]+/TIME/g; s/ (Account|AllocNode:Sid|Scheduler)=[^ ]*//g; s/(Priority|RunTime)=[0-9:]+/\1=/; /UserId/d; s/ $/ $/' |
    sed -E "s#$PWD#DIR#; s#(JobId=|/o|/slurm-)[0-9]+#\1JOB#"; }
scontrol show job "$j" | tidy
k=$(submit -N2 -n3 -w 'n[1-2]' -t 2-0 --mem-per-cpu=1G job.sh); finished "$k"; scontrol show jobid="$k" | tidy | grep -v Accrue
scontrol show job 99999999; echo "rc $?"; scontrol show job x; echo "rc $?"

#: reports-show-cluster
scontrol show node n1 | grep -vE 'Arch|OS=|Addr|Time=' | sed -E 's/(CPULoad|FreeMem)=[^ ]*/\1=/; s/ $/ $/'
scontrol show partition | grep -v DefMem; scontrol -a show -o nodes | cut -d' ' -f1
for what in 'node n9' 'part none' res 'res none' lic; do scontrol show $what; echo "rc $?"; done
scontrol show config | grep -E '^(ClusterName|DefMemPerCPU|KillWait|MaxArraySize|MinJobAge|SelectType) '

#: reports-sacct-fields
tidy() { sed -E "s/^[0-9]+/JOB/; s#$PWD#DIR#"; }
script 'srun -n2 true' 'exit 3'; j=$(submit -J a-rather-long-name -n2 -w n1 -t 90 --mem=1536 -o /dev/null job.sh); recorded "$j"
sacct -P -j "$j" -o JobIDRaw,AllocNodes,AllocTRES,Cluster,DerivedExitCode,ExitCode,Layout,NCPUS,NNodes,NTasks,QOS,Reason,ReqCPUS,ReqMem,ReqNodes,ReqTRES,Suspended,Timelimit,TimelimitRaw,WorkDir | tidy
sacct -j "$j" -o 'jobn,state%-3, alloccpus%1,timelimit%5,nodelist%-6' -o exit | sed 's/$/$/'
for u in --units=K --units=g --noconvert; do sacct -nPX -j "$j" $u -o ReqMem,AllocTRES; done
sacct -p --delimiter=:: -b -j "$j" | tidy; SACCT_FORMAT=State sacct -X -j "$j"
for s in .0 .batch .9 ".0 -X"; do echo "$s: $(sacct -nP -o JobID -j "$j"$s | tidy | xargs)"; done
for o in '-s f' '-s cd' '-N n2' '-i 1' '-I 3-4' '-k 90' '-k 1 -K 60' '-M none' '-M all' '--name=a-rather-long-name'; do
    echo "$o: $(sacct -nPX -o State -j "$j" $o)"
done
[ "$(TZ=UTC sacct -nPX -j "$j" -o End)" = "$(date -u +%FT%T -d "@$(SLURM_TIME_FORMAT=%s sacct -nPX -j "$j" -o End)")" ] && echo same time

#: reports-sacct-headers
sacct -e; sacct -j 99999999 -o all; sacct -j 99999999 -l -P; sacct -j 99999999

#: reports-sacct-refusals
for o in '-o bogus' '-o AllocGRES' '-j x' '-s bogus' '-s cg' '-S bogus' '-u no-such-user' '-i x' --units=x -B extra '-l -o jobid' \
    '-S 2020-01-02 -E 2020-01-01'; do
    sacct $o; echo "rc $?"
done

#: reports-sacct-unfinished
name=n$RANDOM$$; h=$(submit -H -J "$name" -t 5 --wrap true); a=$(submit -H -J "$name" --array=1-5%2 -t 5 --wrap true)
c=$(submit -H -J "$name" -t 5 --wrap true); scancel "$c"; r=$(submit -J "$name" -t 5 -w n1 -o /dev/null --wrap 'sleep 60')
until_true eval "[ \$(sacct -nPX -j $h,$a,$c,$r -o JobName | grep -c $name) = 4 ] && sacct -nP -j $r.batch -o State | grep -q RUN"
for j in $h $a $c $r; do sacct -nP -j "$j" -o JobID,State,NodeList,AllocCPUS,AllocNodes,MaxRSS | sed -E 's/^[0-9]+/JOB/; s/ by [0-9]+/ by UID/'; done
sacct -nP -j "$h" -o Eligible,Start,End,Elapsed,Reason; sacct -nPX --name "$name" -o State; sacct -nPX --name "$name" -s r -o State

#: reports-json
j=$(submit -H -J doc -n2 -t 90 --mem=2G --wrap true)
squeue --json | python3 -c 'import json, sys
job = next(j for j in json.load(sys.stdin)["jobs"] if j["job_id"] == int(sys.argv[1]))
for key in "account accrue_time association_id current_working_directory flags group_id group_name job_id last_sched_evaluation submit_time user_id user_name".split(): job[key] = "?"
print(*(f"{key}={job[key]}" for key in sorted(job)))' "$j"
sinfo --json | python3 -c 'import json, sys
document = json.load(sys.stdin); node = document["nodes"][0]
print(document["meta"], sorted(node), [node[key] for key in "name state state_flags cpus real_memory tres partitions".split()])'
