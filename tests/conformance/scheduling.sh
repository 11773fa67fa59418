# shellcheck shell=bash
# Slurm plans to the minute, so times are rounded to five.

#: sched-backfill
a=$(submit -N3 --exclusive -t 10 -o /dev/null --wrap 'sleep 60'); running "$a"
submit -J wide -N4 --exclusive -t 10 --wrap true >/dev/null; submit -J long -t 60 --wrap true >/dev/null
b=$(submit -J short -t 2 -o /dev/null --wrap 'sleep 60'); running "$b"; sleep 2; squeue -h -S i -o '%j %T' | tail -3

#: sched-expected-start
a=$(submit -N4 --exclusive -t 10 -o /dev/null --wrap 'sleep 60'); running "$a"
b=$(submit -J second -N4 --exclusive -t 20 --wrap true); c=$(submit -J third -N2 -t 5 --wrap true)
at() { SLURM_TIME_FORMAT=%s squeue -h "$@" -o %S; }
known() { [ "$(at --start -j "$c")" != N/A ]; }; until_true known
for j in "$b" "$c"; do echo "$((($(at --start -j "$j") - $(at -j "$a") + 150) / 300 * 5)) minutes"; done
squeue --start -o '%j %D %Y'; scontrol show job "$c" | grep -o ' NodeList=.*'

#: sched-test-only
a=$(submit -N4 --exclusive -t 10 -o /dev/null --wrap 'sleep 60'); running "$a"
said=$(SLURM_TIME_FORMAT=%s sbatch --test-only -N2 -t 5 --wrap true 2>&1); sed -E 's/(Job|at) [0-9]+/\1 N/g' <<<"$said"
echo "$((($(awk '{print $7}' <<<"$said") - $(SLURM_TIME_FORMAT=%s squeue -h -o %S) + 150) / 300 * 5)) minutes"; squeue -h -o %T

#: sched-sdiag
sdiag -r; j=$(submit -o /dev/null --wrap true); finished "$j"; scancel "$(submit -H --wrap true)"
sdiag | grep -E '^(Jobs (submitted|started|completed|canceled|failed)|Main|Backfilling|Remote)'
sdiag | grep -oE '^(Server thread count|Agent queue size|DBD Agent queue size):|^	Total backfilled [^:]*:'
