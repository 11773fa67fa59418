#!/bin/sh
# Every job of a chaos run. It notes what it does in ./trace, where lines stand in the order of real time.
attempt=${SLURM_RESTART_COUNT:-0}
note() { echo "$SLURM_JOB_ID $attempt $*" >>trace; }
tick() { for _ in $(seq "$1"); do sleep 0.5; note tick; done; }
finish() { note end "$1"; exit "$1"; }

if [ "$1" = task ]; then
    note task "$SLURM_STEP_ID.$SLURM_PROCID"
    tick "$2"
    echo "$SLURM_PROCID"
    exit
fi
note begin
case $1 in
exit) finish "$2" ;;
array) finish $((SLURM_ARRAY_TASK_ID % 7 == 3)) ;;
work) echo scratch >"$TMPDIR/file"; setsid sleep 3600 & tick "$2"; finish 0 ;;
steps)
    for _ in $(seq "$2"); do
        ranks=$(srun ./job.sh task "$3") || finish 1
        [ "$(echo "$ranks" | sort -n)" = "$(seq 0 $((SLURM_NTASKS - 1)))" ] || { note garbled $ranks; finish 1; }
    done
    finish 0 ;;
requeue) [ "$attempt" != 0 ] || { until scontrol requeue "$SLURM_JOB_ID"; do sleep 1; done; sleep 3600; }; finish 0 ;;
suspend) until scontrol suspend "$SLURM_JOB_ID"; do sleep 1; done; tick 2; finish 0 ;;
victim) [ "$attempt" != 0 ] || tick 20; finish 0 ;;
resident) until [ -e enough ]; do tick 1; done; finish 0 ;;
forever) sleep 3600 ;;
esac
