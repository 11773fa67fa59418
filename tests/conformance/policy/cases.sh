# shellcheck shell=bash
# QOS, limits, priorities and partition access. ../run defines the helpers.

#: policy-qos-add-modify-delete
m() { sacctmgr -i "$@"; echo "$?"; }
m add qos High priority=10 usagefactor=2 maxwall=1:00:00 maxjobspu=2 maxtrespu=cpu=4,mem=2G flags=overpartqos,denyonlimit \
    gracetime=30 preempt=normal preemptmode=requeue grptres=node=3 maxtrespa=cpu=9 maxjobspa=4 maxsubmitjobspa=5 \
    maxsubmitjobspu=6 mintres=cpu=1 grpjobs=3 grpsubmit=9 grpwall=100 grptresmins=cpu=1000,mem=2048 grptresrunmins=cpu=100 \
    maxtres=cpu=3,mem=1500,billing=9,node=2 maxtrespernode=cpu=2 maxtresmins=cpu=300 description=Fast
m add qos low,mid
m add qos aged maxjobsaccruepu=2 maxjobsaccruepa=3 grpjobsaccrue=5 grpjobs=1 maxjobspa=1
sacctmgr show qos aged format=maxjobsaccruepu,maxjobsaccruepa,grpjobsaccrue; m delete qos aged
m add qos low
sacctmgr show qos high; sacctmgr -nP show qos normal,low | sort
m modify qos low set priority=3 preempt+=mid flags+=nodecay maxtres=cpu=2,mem=1G
m modify qos where name=low set maxtres=cpu=-1,node=2 maxcpusperuser=3
sacctmgr show qos low format=name,descr,priority,preempt,flags%10,maxtres%20,maxnodes,maxcpuspu,maxjobs,grpmem
m modify qos mid set preempt=low 2>&1 | tail -2
m modify qos nope set priority=1
m modify qos high set priority=-1 usagefactor=-1 gracetime=-1 flags=-1 preemptmode=off preempt= maxwall=-1 maxjobspu=-1
sacctmgr -nP show qos high
for qos in mid low high high; do m delete qos $qos; done

#: policy-associations-inherit
m() { sacctmgr -i "$@"; echo "$?"; }
sacctmgr -i add qos gold,lead >/dev/null
m add account geo fairshare=30 grptres=cpu=10,mem=3000 maxjobs=3 qos=normal,gold defaultqos=normal maxwall=90 priority=3 \
    grpjobs=4 maxjobsaccrue=1 grpsubmit=5 grpwall=1-0 grptresmins=cpu=10000 grptresrunmins=cpu=1000 maxsubmit=8 maxtres=node=2 \
    maxtrespernode=cpu=8 maxtresmins=cpu=1000
m add account rock parent=geo fairshare=parent
m add user daemon account=geo maxtres=cpu=6 qos+=lead defaultqos=lead
m add user bin account=rock fairshare=3
sacctmgr -P show assoc account=geo,rock
sacctmgr -P show user daemon withassoc format=user,account,share,maxnodes,maxcpus,maxcpumins,qos,defaultqos
sacctmgr -nP show assoc account=geo,rock woplimits format=account,user,maxjobs,maxtres,defaultqos
sacctmgr -nP show assoc where qos=lead format=account,user
m modify account geo set fairshare=20 description=earth
m modify account geo set maxwall=80 | sort
m modify user bin set qos-=gold maxjobs=1
m modify user daemon where account=geo set maxtres=cpu=-1 grptres=cpu=2
sacctmgr -nP show assoc account=geo,rock format=account,user,share,qos,maxjobs,maxwall,maxtres,grptres
m delete qos lead 2>&1 | head -2
sshare -a -A geo,rock -o account,user,rawshares,rawusage,grptresmins
sshare -UnP -u bin -o account,user,normshares; sshare -m -A none; sshare --helpformat; sshare -o foo
{ sacctmgr -i delete user daemon,bin; for account in rock geo; do sacctmgr -i delete account $account; done
  sacctmgr -i delete qos gold,lead; } >/dev/null

#: policy-limits-and-their-reasons
quiet() { sacctmgr -i "$@" >/dev/null; }
job() { sbatch -A lab -o /dev/null -J "$@" --wrap 'sleep 100' 2>&1 | grep -E 'error: ([A-Za-z]+$|Batch)'; }
settled() { ! squeue -h -t PD -o %r | grep -qE '^(None|Priority|Resources)$'; }
quiet add qos few maxjobspu=1 maxwall=30 maxsubmitjobspu=2
quiet add qos small maxwall=30 maxtres=cpu=4
quiet add qos strict flags=denyonlimit maxtres=node=1 maxwall=10 mintres=cpu=2
quiet add qos unused
quiet add account lab grptres=cpu=6 maxtrespernode=mem=3G qos=normal,few,small,strict
quiet add user root account=lab
until_true sbatch -A lab -q few --test-only --wrap true 2>/dev/null
job a-first -q few; running "$(squeue -h -n a-first -o %i)"
job b-second -q few; job c-long -q small -t 31; job d-wide -q small -n5; job refused -q few
job e-group -n6 --nice=500; job f-node --mem=4G; job g-denied -p closed; job h-narrow -p wide -N1 --mem=10
job refused -q strict -N2; job refused -q strict -n2 -t 11; job refused -q strict
job refused -q unused; job refused -q nope; job refused -A nope
until_true settled; squeue -h -S j -o '%j %q %t %l %r' | sed -E "s/Job's QOS not permitted.*/QOSNotAllowed/"
scancel -n a-first; running "$(squeue -h -n b-second -o %i)"
scancel -n b-second; running "$(squeue -h -n e-group -o %i)"; echo started
scancel -u root; finished
quiet delete user root account=lab; quiet delete account lab; quiet delete qos few,small,strict,unused

#: policy-priorities
quiet() { sacctmgr -i "$@" >/dev/null; }
quiet add qos fast priority=10; quiet add qos slow priority=5
quiet add account desk qos=normal,fast,slow
quiet add user root account=desk; export SBATCH_ACCOUNT=desk
until_true sbatch -q fast --test-only --wrap true 2>/dev/null
job() { submit -o /dev/null -J "$@" --wrap 'sleep 100'; }
running "$(job all -N4 --exclusive)"
{ job a -n2 --nice=5; job b -q fast; job c -q slow -N2 -p wide; job e -H; } >/dev/null; d=$(job d --priority=77)
eligible() { [ "$(sprio -h | wc -l)" = 4 ]; }; until_true eligible
sprio -w; sprio -wl; sprio | head -1; sprio -nl | head -1; sprio -u root | head -1
sprio -h -o '%9r|%.8u|%A|%J|%j|%P|%p|%Q|%q|%N' -S -Y
sprio -h -j "$d" -o %Y; sprio -h -p wide -o %r; sprio -j 99999
squeue -h -t PD -S -p -o %j | xargs
scontrol update job "$d" priority=99999; squeue -h -j "$d" -o %Q; scontrol top 99999
squeue -h -t PD -S -p -o %j | xargs
scancel -u root; finished
quiet delete user root account=desk; quiet delete account desk; quiet delete qos fast,slow

#: policy-partitions-and-settings
scontrol show partition wide | grep -E 'Allow|MinNodes|Factor|MaxMem|TRES' | tr '[:upper:]' '[:lower:]'
scontrol show partition closed | grep Allow
scontrol show partition staff | grep -E 'Allow|Factor|MaxMem'
sinfo -h -o '%R %s %I %g %r' | sort
scontrol show config | grep -E '^(AccountingStorageEnforce|Priority(Type|Weight|Max|Decay|Favor|Usage))'
j=$(submit -o /dev/null -p wide -N2 --mem-per-cpu=2500 --wrap 'sleep 100'); running "$j"
scontrol show job "$j" | grep -oE '(NumCPUs|CPUs/Task|MinMemoryCPU| TRES)=[^ ]*'
sacctmgr -i add account crew >/dev/null; sacctmgr -i add user root account=crew >/dev/null
until_true sbatch -A crew --test-only --wrap true 2>/dev/null
j=$(submit -A crew -p staff --mem=2000 --wrap true)
explained() { [ "$(squeue -h -j "$j" -o %r)" != None ]; }; until_true explained; squeue -h -j "$j" -o %T
scancel -u root; finished; { sacctmgr -i delete user root account=crew; sacctmgr -i delete account crew; } >/dev/null
