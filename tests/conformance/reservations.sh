#: sched-suspend
j=$(submit -o /dev/null --wrap 'while :; do echo >>ticks; sleep 0.1; done'); until_true test -e ticks
scontrol suspend "$j"; sleep 3; a=$(wc -l <ticks); sleep 1; squeue -h -o %T; echo "frozen $((a == $(wc -l <ticks)))"
scontrol resume "$j"; sleep 3; echo "thawed $((a < $(wc -l <ticks)))"

#: sched-reservation
scontrol create reservation ReservationName=fix StartTime=now Duration=10 Nodes='n[1-3]' Users="$(id -un)"
srun printenv SLURMD_NODENAME; srun --reservation=fix -N3 printenv SLURMD_NODENAME | sort | paste -sd,
finished; scontrol delete ReservationName=fix

#: suspend-views
j=$(submit -t 10 --mem=500 -w n1 -o /dev/null --wrap 'touch up; sleep 60'); h=$(submit -H --wrap true); until_true test -e up
scontrol resume "$j" 2>&1 | mask "$j"; scontrol suspend "$h" 2>&1 | mask "$h"; scontrol suspend "$j"; echo "rc $?"
squeue -h -t S -o '%t %T %N %r %C'; sinfo -h -n n1 -o '%t %C'; scontrol show node n1 | grep -o 'AllocMem=[0-9]*'
srun -w n1 --exclusive --mem=100 printenv SLURM_CPUS_ON_NODE 2>/dev/null
recorded_as() { [ "$(sacct -nPX -j "$j" -o State)" = "$1" ]; }; until_true recorded_as SUSPENDED; sacct -nP -j "$j" -o State
scancel --state=SUSPENDED -u "$(id -un)"; finished "$j"; squeue -h -o %T; scontrol resume "$j" 2>&1 | mask "$j"

#: partition-states
for state in DOWN DRAIN INACTIVE UP; do
    scontrol update PartitionName=main State=$state; sinfo -h -o %a; scontrol show partition main | grep -o 'State=[A-Z]*'
    [ $state = DOWN ] && { j=$(submit -o /dev/null --wrap true); until_true eval '[ "$(squeue -h -o %r)" = PartitionDown ]'; }
    [ $state = DRAIN ] && finished "$j"
    sbatch -Q -H --wrap true 2>&1 | tail -1
    squeue -h -o '%i %r' | awk '/Held/ {print $1}' | xargs -r scancel
done
scontrol update PartitionName=none State=UP; echo "rc $?"

#: reservation-views
scontrol show reservation; sinfo -T; scontrol show reservation none; echo "rc $?"
scontrol create reservation ReservationName=class StartTime=2099-03-01T08:00 Duration=2:30:00 Nodes='n[1-2]' Users=root,nobody Flags=weekly
scontrol create res ReservationName=long_downtime StartTime=2099-03-02T08:00 EndTime=2099-03-04T08:00 Nodes=ALL Users=root Flags=maint,ignore_jobs
scontrol create ReservationName=any StartTime=2099-03-01T09:00 Duration=60 NodeCnt=2 Users=-nobody
scontrol show reservation; sinfo -T
scontrol update ReservationName=class Duration=60 Users-=nobody Nodes=n2; scontrol -o show res class
for name in class long_downtime any; do scontrol delete ReservationName=$name; done; sinfo -T

#: reservation-refusals
try() { scontrol create reservation "$@" 2>&1 | grep -v '^Note,\|^If no' | tail -1; }
try ReservationName=a StartTime=now Duration=10 Nodes=n1 Users=nobody
try ReservationName=a StartTime=now Duration=10 Nodes=n2 Users=root
try ReservationName=b StartTime=now+300 Duration=10 Nodes=n1 Users=root
try ReservationName=b StartTime=now Duration=10 Nodes=n9 Users=root
try ReservationName=b StartTime=now Duration=10 Nodes=n2 Users=no_such_user
try ReservationName=b StartTime=2020-01-01 Duration=10 Nodes=n2 Users=root
try ReservationName=b StartTime=now Duration=10 Nodes=n2
try ReservationName=b StartTime=now Nodes=n2 Users=root
try ReservationName=b Duration=10 Nodes=n2 Users=root
try ReservationName=b StartTime=now Duration=x Nodes=n2 Users=root
try ReservationName=b StartTime=now Duration=10 Nodes=n2 Users=root Flags=bogus
try ReservationName=b StartTime=now Duration=10 Nodes=n2 Users=root Zone=1
j=$(submit -w n2 -t 30 -o /dev/null --wrap 'sleep 60'); running "$j"
try ReservationName=b StartTime=now+600 Duration=10 Nodes=n2 Users=root
for name in a none; do sbatch --reservation=$name --wrap true 2>&1 | tail -1; done
scontrol update ReservationName=none Duration=5 2>&1 | tail -2; scontrol delete ReservationName=none; scontrol delete ReservationName=a

#: reservation-jobs
me=$(id -un)
scontrol create reservation ReservationName=mine StartTime=now Duration=10 Nodes='n[1-2]' Users="$me"
scontrol create reservation ReservationName=work StartTime=now Duration=10 Nodes=n3 Users="$me" Flags=maint
scontrol create reservation ReservationName=soon StartTime=now+1200 Duration=10 Nodes=n4 Users="$me"
j=$(submit --reservation=mine -w n1 -t 5 -o out --wrap 'echo "$SLURM_JOB_RESERVATION"; sleep 60'); until_true test -s out; cat out
k=$(submit --reservation=soon -t 5 --wrap true); long=$(submit -t 60 --wrap true); srun -t 5 printenv SLURMD_NODENAME 2>/dev/null
until_true eval '[ "$(sinfo -h -n n3 -o %t)" = maint ]'; until_true eval '[ "$(sinfo -h -n n4 -o %t)" = idle ]'
sinfo -h -N -O NodeList:4,StateCompact:6,StateLong:9,StateComplete:26; sinfo -h -t maint -o %N
squeue -h -j "$j,$k" -S i -o '%T %v %r'; squeue -h -j "$long" -o '%T %v'; squeue -h -R mine -o %N; scontrol show job "$j" | grep Reservation
scontrol delete ReservationName=mine 2>&1; scancel --reservation=mine; finished "$j"
scancel -u "$me"; finished; for name in mine work soon; do scontrol delete ReservationName=$name; done

#: reservation-groups-and-days
make() { scontrol create reservation ReservationName=r StartTime=2099-03-02T08:00 Duration=60 "$@" 2>&1 | grep -v error:; }
for options in 'Groups=root TRES=node=2 Flags=weekday,no_hold_jobs_after_end' 'Groups=no_such_group NodeCnt=1' \
    'Users=root PartitionName=main Nodes=ALL Flags=part_nodes,weekend'; do
    make $options | head -1; scontrol show reservation | grep -E 'Flags|Groups'; scontrol delete ReservationName=r 2>/dev/null
done
