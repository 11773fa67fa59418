# shellcheck shell=bash
# --licenses. ../run defines the helpers.

#: licenses
a=$(submit -J a -L ansys:2,matlab -o /dev/null --wrap 'sleep 60'); running "$a"
b=$(submit -J b -L ansys:2 -o /dev/null --wrap 'sleep 60'); c=$(submit -J c -o /dev/null --wrap 'sleep 60'); running "$c"
until_true eval "squeue -h -j $b -o %r | grep -q Licenses"; squeue -S j -o '%j %T %r %W'; squeue -h -L matlab -o %j
scontrol show licenses; scontrol -o show lic ansys; scontrol show lic none; echo "rc $?"
scontrol show job "$b" | grep -o 'Licenses=[^ ]*'; scontrol show config | grep ^Licenses
scontrol update JobId="$b" Licenses=ansys:1; running "$b"
d=$(submit -L matlab -o /dev/null --wrap true); scancel "$a"; finished "$d"; squeue -h -t all -j "$d" -o %T
for l in none ansys:4 ansys:x ansys:2,ansys:2 ANSYS; do sbatch -L $l --wrap true 2>&1 | tail -1; done

#: licenses-are-accounted
a=$(submit -L matlab,ansys:2 -o /dev/null --wrap 'sleep 60'); running "$a"; squeue -h -O tres-alloc:70
until_true eval "sacct -nX -j $a -o state | grep -q RUNNING"; sacct -nPX -j "$a" -o ReqTRES,AllocTRES
sacctmgr -i modify qos normal set grptres=license/ansys=2 grptres=cpu=99 >/dev/null
b=$(submit -L ansys -o /dev/null --wrap true); until_true eval "squeue -h -j $b -o %r | grep QOS"
sacctmgr -i modify qos normal set grptres=license/ansys=-1,cpu=-1 >/dev/null; finished "$b"
sacctmgr -i modify qos normal set grptres=license/none=1 >/dev/null 2>&1; echo "rc $?"
scontrol show node n1 | grep CfgTRES; scontrol show partition wide | grep ' TRES='
sacctmgr -nP show tres type=license format=type,name
