#: srun-exit-messages
srun -Q -w n1 -n1 sh -c 'exit 3'; echo "rc $?"
srun -Q -w n1 -n1 sh -c 'kill -USR1 $$'; echo "rc $?"
srun -n2 sh -c '[ $SLURM_PROCID = 0 ] && exit 200; kill -9 $$' 2>/dev/null; echo "rc $?"
srun -Q -w n1 nosuch 2>e; echo "rc $?"; grep -c 'execve(): nosuch: No such file or directory' e; grep '^srun' e

#: srun-kill-on-bad-exit
srun -N2 -n2 -K sh -c '[ $SLURM_PROCID = 0 ] && { sleep 0.5; exit 4; }; exec sleep 50' 2>e; echo "rc $?"; grep -o 'task 0: Exited.*' e

#: srun-wait
srun -n2 -W1 sh -c '[ $SLURM_PROCID = 0 ] || exec sleep 50' 2>e; echo "rc $?"; grep -oE 'First task.*|task .: (running|exited)$' e

#: srun-own-files
echo in >i; echo old >o; srun -n2 -l -i i -o o -e e sh -c 'cat; echo err >&2'; sort o e
srun -o o --open-mode=append echo more; tail -1 o; wc -l <o
srun -o both sh -c 'echo out; echo err >&2'; sort both
srun -J x -o '%x-%s.out' echo named; cat x-0.out
srun -o missing/o true; echo "rc $?"; srun -i missing true; echo "rc $?"

#: srun-input
seq 200000 >i; srun -N2 -n4 cksum <i | uniq -c
echo one | srun -N2 -n2 -l -i 1 sh -c '[ $SLURM_PROCID = 0 ] || cat'
echo unread | srun -i none cat; yes | srun head -1
printf 'no line end' | srun cat; echo

#: srun-ctrl-c
srun -n2 sh -c 'touch up$SLURM_PROCID; until [ -e go ]; do sleep 0.1; done' 2>e & until_true test -e up0 -a -e up1; sleep 0.3
kill -INT $!; until_true grep -q running e; touch go; wait $!; echo "rc $?"; sed -E 's/=[0-9]+/=JOB/' e
srun sh -c 'touch up; exec sleep 50' 2>e & until_true test -e up; sleep 0.3
kill -INT $!; sleep 0.3; kill -INT $!; wait $!; echo "rc $?"; grep -oE 'sending Ctrl-C|forcing job termination' e

#: srun-signals
try() { rm -f up; srun "${@:2}" bash -c 'for s in INT USR1 USR2; do trap "echo got $s; exit 7" $s; done; touch up; while :; do sleep 0.1; done' 2>/dev/null &
    until_true test -e up; sleep 0.3; kill -$1 $!; wait $!; echo "$1 rc $?"; }
try USR1; try USR2; try INT -X; try TERM

#: srun-busy-step
salloc -Q -n1 sh -c 'echo $SLURM_JOB_ID >id; srun sh -c "touch up; until [ -e go ]; do sleep 0.1; done" &
    until [ -e up ]; do sleep 0.1; done; srun -I true; echo "rc $?"; (sleep 1; touch go) & srun echo second; wait' >o 2>&1
grep -vE 'temporarily|Step created' o | mask "$(cat id)"

#: srun-expired-job
j=$(submit -o /dev/null --wrap true); finished "$j"; srun --jobid "$j" true 2>&1 | mask "$j"
SLURM_JOB_ID=9999999 srun true; echo "rc $?"

#: srun-pty-without-terminal
srun --pty echo hi 2>e; echo "rc $?"; grep -o 'disregarding --pty option' e

#: srun-pending-allocation
j=$(salloc --no-shell -N4 --exclusive 2>&1 | awk '/Granted/ {print $NF}'); squeue -h -o '%j %T'
srun --jobid "$j" -N1 -n1 echo inside
srun -I true; echo "rc $?"; SLURM_EXIT_IMMEDIATE=9 srun -I true 2>/dev/null; echo "rc $?"
srun true 2>e & until_true grep -q queued e; kill -INT $!; wait $!; echo "rc $?"; sed -E 's/[0-9]+/N/' e | head -2
srun true 2>e & until_true grep -q queued e; scancel -t PENDING; wait $!; echo "rc $?"; sed -E 's/[0-9]+/N/' e

#: salloc-exit-codes
salloc -Q sh -c 'exit 3'; echo "rc $?"; salloc -Q sh -c 'kill -TERM $$'; echo "rc $?"; salloc -Q sh -c 'kill -KILL $$'; echo "rc $?"
salloc -Q nosuch; echo "rc $?"
mkdir d; salloc -Q -D d sh -c 'basename "$(pwd -P)"'; echo 'echo "shell of $SLURM_JOB_NAME"' | SHELL=/bin/sh salloc -Q

#: salloc-revoked
salloc sh -c 'scancel $SLURM_JOB_ID; until grep -q revoked e; do sleep 0.1; done; echo went on' 2>e; echo "rc $?"; sed -E 's/[0-9]+/N/' e
salloc -K sh -c 'scancel $SLURM_JOB_ID; exec sleep 50' 2>/dev/null; echo "rc $?, quick $((SECONDS < 30))"

#: srun-failures-share-a-line
srun -Q -w n1 -n3 sh -c 'touch up$SLURM_PROCID; exec sleep 50' 2>e & until_true test -e up0 -a -e up1 -a -e up2; sleep 0.3
kill -USR1 $!; wait $!; echo "rc $?"; cat e

#: srun-cancelled-job-gives-tasks-time
script "srun bash -c 'trap \"sleep 2; echo cleaned up; exit\" TERM; touch up; while :; do sleep 0.1; done'"
j=$(submit -o o job.sh); until_true test -e up; scancel "$j"; finished "$j"; grep -c 'cleaned up' o
rm up; script 'trap : TERM' "srun bash -c 'trap \"sleep 2; echo cleaned up; exit\" TERM; touch up; while :; do sleep 0.1; done'"
j=$(submit -o o job.sh); until_true test -e up; scancel "$j"; finished "$j"; grep -c 'cleaned up' o
