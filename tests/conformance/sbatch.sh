# shellcheck shell=bash
# sbatch's options and directives. ./run defines the helpers.

#: sbatch-directive-spellings
while IFS= read -r line; do
    script "$line" true; squeue -h -j "$(submit -H job.sh)" -o "%j|%D|%C|%m|%l|%k"
done <<'LINES'
#SBATCH -N 1 #one node (-c) > %j
#SBATCH --time 6-24 ##--time=99:00:00
#SBATCH --mem=2G ##SBATCH --gres=gpu:1
#SBATCH
## SBATCH -N2
 #SBATCH -N2
#SBATCH--job-name=X
#SBATCH -N1 -JName -t1:00:00 -ojob.out
#SBATCH --job-name      "a b"     --hold   
#SBATCH --mem='2gb' --part main --nodes=2-2 --tasks-per-node=3
#SBATCH --mem-per-cpu=800mb -c 2 --time=120:0:0 --comment='x # y'
#SBATCH --mem=1048577K -t 00:02:30 --out=x
#SBATCH -J a#b
#SBATCH -J a\#b
#SBATCH -J "a#b\"c"
#SBATCH --mail-type=end,fail --signal=SIGINT@30 --chdir=. --export=all
#PBS -N pbs -l walltime=1:00:00,nodes=2:ppn=3
#BSUB -J bsub -n 3
LINES

#: sbatch-bad-options
for o in --bogus --cpus=2 -n0 -cx -Nx -N3-2 --mem=1.5G --mem-per-cpu=x --signal=FOO --signal=USR1@x \
    --mail-type=foo --open-mode=x --exclusive=x --kill-on-invalid-dep=x --propagate=FOO -mfoo -t1:2:3:4 \
    --hold=1 '--mem=1 --mem-per-cpu=1' '-Q -v' --export-file=nope '-N1 -wn[1-2]' operand; do
    sbatch -H --wrap true $o 2>&1; echo "$o: $?"
done

#: sbatch-refused-jobs
for o in --array=x --array=5-1 --array=200000 -dfoo -dafterok -wn9 -xn9 '-wn1 -xn1' --partition= --gres=foo \
    --gres=gpu:1 --begin=x --deadline=now-1hour -c9 --ntasks-per-node=9 '-N2 -n5 --ntasks-per-node=2' \
    '--test-only -pfoo'; do
    sbatch --wrap true $o 2>&1 | tail -1; echo "$o: ${PIPESTATUS[0]}"
done

#: sbatch-bad-scripts
for text in '' ' \n' 'echo\n' '#!/bin/sh\r\n' '#!/bin/sh\n\0' '#!/bin/sh\n#SBATCH -J "a\n' \
    '#!/bin/sh\n#SBATCH -t x\n' '#!/bin/sh\n#SBATCH stray\n'; do
    printf "$text" >job.sh; sbatch -t 5 job.sh; echo "rc $?"
done

#: sbatch-counts
for o in '-N2 -n1' '-wn[1-2]' '-n4 -wn[1-2]' --ntasks-per-node=3 '-n6 --ntasks-per-node=3' '-N2 -c3' --mincpus=4 \
    '-n12 -O' '-N2 --exclusive' '-N1-3' '-n2 -x n[1-3]' '-n2 --ntasks-per-core=1 --hint=nomultithread' '-C "" --qos ""'; do
    eval "sbatch -Q -o 'o' $o --wrap 'echo \$SLURM_NNODES [\$SLURM_NTASKS] \$SLURM_JOB_CPUS_PER_NODE'"; finished
    echo "$o: $(cat o)"
done

#: sbatch-clusters-and-test-only
j=$(sbatch -H -M all --parsable --wrap true); echo "$j" | mask "${j%;*}"
sbatch -H --cluster=peer --wrap true | sed 's/[0-9][0-9]*/N/'
sbatch --test-only -N2 -n4 -w 'n[2-3]' --wrap true 2>&1 | sed -E 's/Job [0-9]+ to start at [^ ]+/Job N/'

#: sbatch-times
export TZ=Asia/Tokyo
for t in 2035-01-20T12:34:56 2035-01-20T12:34 2035-01-20 01/20/35 012035 '01/20/35-4:05PM'; do
    TZ=UTC squeue -h -j "$(submit --begin="$t" --wrap true)" -o %S
done

#: sbatch-environment
export A=1 B=2; printf 'F=a b\0G=2\0' >vars
show='echo "$A|$B|$F|$SLURM_EXPORT_ENV|$SLURM_OPEN_MODE|$SLURM_DISTRIBUTION|${HOME:+home}|$(umask)"'
umask 027
j=$(submit -o o1 --export=B,F=x --wrap "$show"); j=$(submit -o o2 --export-file=vars --wrap "$show")
j=$(submit -o o3 --open-mode=append -m cyclic --wrap "$show"); j=$(submit -o o4 --export="ALL,A='x,y'" --wrap "$show")
finished; cat o1 o2 o3 o4

#: sbatch-wait
sbatch -Q -W -o /dev/null --wrap 'kill -9 $$' & killed=$!
sbatch -Q -W -o /dev/null -a 1-3 --wrap 'exit $((SLURM_ARRAY_TASK_ID * 2 % 5))' & array=$!
wait $killed; echo "rc $?"; wait $array; echo "rc $?"

#: sbatch-input-and-bytes
echo text >in; printf '#!/bin/sh\ncat; printf "\377%%s%%s" "$1" "$V" | od -An -tx1\n' >job.sh
j=$(V=$'\xfe' submit -i in -o o job.sh $'\xfd'); finished "$j"; cat o

#: sbatch-held-job-is-not-checked-against-nodes
for o in --mem=64gb --mem=200G -c99; do squeue -h -j "$(submit -H $o --wrap true)" -o '%m %C'; done
