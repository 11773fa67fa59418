# shellcheck shell=bash
# A job that names several partitions, and associations for one. ../run defines the helpers.

#: partitions-several
script '#SBATCH -p closed,main' 'echo $SLURM_JOB_PARTITION'
j=$(submit -H -o o job.sh); squeue -h -o %P; squeue -h -p main -o %T; scontrol release "$j"; recorded "$j"
cat o; sacct -nPX -j "$j" -o Partition; sbatch -p main,none --wrap true 2>&1 | tail -1

#: partitions-of-associations
m() { sacctmgr -i "$@" | grep -v 'Non Default'; echo "${PIPESTATUS[0]}"; }
try() { sbatch -o /dev/null -A yard -t 5 "$@" --wrap 'sleep 60' 2>&1 | tail -1 | sed 's/ [0-9]*$//'; }
sacctmgr -i add qos brisk >/dev/null; sacctmgr -i add account yard maxjobs=9 >/dev/null
m add user root account=yard partition=wide maxjobs=1 fairshare=3 qos=brisk defaultqos=brisk
m add user root account=yard partition=wide; m add user root partition=wide
try -p main; try -p wide -N2 -q normal
m add user root account=yard; m add user daemon account=yard partition=Main,staff
try -p main,wide; try -p wide -N2 -J a; try -p wide -N2 -J b; try -p main -J c; try -p main -J d
until_true eval '[ "$(squeue -h -t r | wc -l) $(squeue -h -t pd -o %r)" = "3 AssocMaxJobsLimit" ]'
squeue -h -S j -o '%j %P %q %T'
until_true eval '[ "$(sacct -nX -A yard -o state | grep -c ING)" = 4 ]'
m delete user root where account=yard partition=wide 2>&1 | sed 's/JobID = [0-9]* *//' | uniq
scancel -A yard; finished; until_true eval '! sacct -nX -A yard -o state | grep -q ING'
m modify user daemon where partition=staff set maxwall=20
m modify user root where account=yard partition= set maxwall=30
sacctmgr -nP show assoc account=yard format=user,partition,share,maxjobs,maxwall,qos | sort
sacctmgr -nP show assoc account=yard partition=main,wide format=user,partition | sort
sacctmgr -nP show user daemon withassoc format=defaultaccount,partition | sort
sshare -aUnP -A yard -o user,partition,rawshares,normshares | sort
m delete user daemon where partition=staff
m delete user root where account=yard partition=wide
sacctmgr -nP show assoc account=yard format=user,partition | sort
for what in 'user daemon' 'user root account=yard' 'account yard' 'qos brisk'; do sacctmgr -i delete $what >/dev/null; done
