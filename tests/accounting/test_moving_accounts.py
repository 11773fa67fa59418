"""`batchyard import-slurm`, beside the real Slurm that it is given."""

import gzip
import math
import subprocess

import pytest

from batchyard.moving.accounts import read_accounts
from batchyard.moving.conversion import convert
from tests.accounting.fixture import END, RECORDED
from tests.harness import BATCHYARD, REPOSITORY, eventually, slurm_rig

SETTINGS = """
PriorityType=priority/multifactor
PriorityWeightFairshare=1000
AccountingStorageEnforce=limits,qos
PreemptType=preempt/qos
PreemptMode=REQUEUE
PartitionName=DEFAULT MaxTime=2-00:00:00
PartitionName=short Nodes=n[1-3] MaxTime=30:00 DefaultTime=10 MaxNodes=2 Priority=7 GraceTime=20 \\
    AllowAccounts=chem,phys DefMemPerNode=500 MaxMemPerNode=8000 TRESBillingWeights=CPU=100.0
PartitionName=whole.x-1 Nodes=n3,n5 OverSubscribe=EXCLUSIVE State=DRAIN MinNodes=1 DenyQos=low \\
    RootOnly=YES AllowGroups=root MaxMemPerCPU=2000 TRESBillingWeights="CPU=1.0,Mem=0.25G,GRES/gpu=25.0"
"""
ACCOUNTS = """
add qos low Priority=1 UsageFactor=0.5 PreemptMode=cancel GraceTime=30 MaxWall=1:00:00 MaxJobsPerUser=3 \\
    Flags=DenyOnLimit,NoDecay MaxTRESPerUser=cpu=8,gres/gpu=1 MinTRESPerJob=cpu=1
add qos high Description=urgent Priority=100 Preempt=low,normal Flags=OverPartQOS,PartitionTimeLimit \\
    GrpTRES=cpu=16,mem=10G MaxTRESPerAccount=node=2 MaxSubmitJobsPerAccount=9 UsageThreshold=0.5 \\
    MaxJobsAccruePerUser=4 MaxJobsAccruePerAccount=6
add account science Description=sci Organization=uni Fairshare=60 GrpTRES=cpu=40 \\
    QOS=normal,high DefaultQOS=normal
add account phys Parent=science Fairshare=3 MaxJobs=5 MaxJobsAccrue=3 \\
    GrpTRESMins=cpu=100000 MaxWall=2-0 QOS+=low
add account chem Parent=science Fairshare=parent GrpJobs=4 GrpJobsAccrue=2
add account old
delete account old
add user ann Account=phys,chem DefaultAccount=chem Fairshare=2 MaxTRES=gres/gpu:a100=2 \\
    MaxSubmitJobs=7 Priority=5
add user bo Account=phys QOS-=high DefaultQOS=low GrpWall=10:00:00 MaxTRESPerNode=mem=4G
add user root Account=phys,chem
add user root Account=phys Partition=short Fairshare=4 MaxJobs=2
add user cy Account=chem Partition=short,main GrpTRES=cpu=3
"""
JOBS = "srun -A phys -q low -p short -n4 sleep 1 & srun -A chem -p short -n1 sleep 1; wait"
_LISTINGS = (
    'sinfo -hN -o "%N %P %a %l %L %c %m %d %w %f %G"',
    "scontrol show topology",
    "sacctmgr -nP show assoc",
    "sacctmgr -nP show assoc format=account,user,grpjobsaccrue,maxjobsaccrue",
    "sacctmgr -nP show account",
    "sacctmgr -nP show user format=user,defaultaccount",
    "sacctmgr -nP show qos format=name,priority,gracetime,preempt,preemptmode,flags,usagefactor,grptres,"
    "maxwall,maxtrespu,maxjobspu,maxtrespa,maxsubmitpa,mintres,maxjobsaccruepu,maxjobsaccruepa",
    "sshare -anP -o account,user,partition,rawshares,normshares | tr -d ' '",
    # Slurm leaves the cluster's default memory out of a partition's listing.
    r"scontrol -o show partition | sed -E 's/ DefMemPer(CPU=100|Node=UNLIMITED)//'",
)
LISTINGS = "\n".join(f"{line} | sort" for line in _LISTINGS)
USAGE = "sshare -anP -o account,user,partition,rawusage"


def usage(listing):
    return {
        tuple(key): int(used) for *key, used in (line.strip().split("|") for line in listing.splitlines())
    }


@pytest.mark.mariadb
def test_the_new_cluster_answers_as_the_old_one_does(make_cluster, monkeypatch):
    monkeypatch.setenv("SLURM_RIG_SITE", str(REPOSITORY / "tests/conformance/site"))
    cluster = make_cluster(up=False)
    with slurm_rig(SETTINGS, nodes=6) as rig:

        def slurm(line):
            return subprocess.check_output([*rig.prefix, "bash", "-ec", line], cwd="/", text=True).strip()

        lines = ACCOUNTS.replace("\\\n", "").strip().splitlines()
        slurm("\n".join(f"sacctmgr -i {line}" for line in lines) + f"\n{JOBS}")
        eventually(lambda: slurm("sacct -anX -o state").split() == ["COMPLETED"] * 2)
        folder = rig.prefix[-1]
        importing = (*BATCHYARD, "import-slurm", f"{folder}/slurm.conf")
        (cluster.root / "moved.yaml").write_text(cluster.sh(*importing))
        cluster.batchyard("up", "--detach", "-f", cluster.root / "moved.yaml", check=True)
        url = f"mysql://root@/slurm_acct_db?unix_socket={folder}/db.sock"
        for _ in range(2):
            said = cluster.run(
                *importing, "--accounts", env={"BATCHYARD_SLURM_DATABASE": url}, check=True
            ).stderr
        assert "UsageThreshold is not carried over: QOS high" in said
        listed, theirs = slurm(LISTINGS), usage(slurm(USAGE))
    assert cluster.sh(LISTINGS) == listed
    assert theirs["phys", "root", "short"] > theirs["chem", "root", ""] > 90
    assert usage(cluster.sh(USAGE)) == pytest.approx(theirs, abs=2)
    assert cluster.submit("--hold", "--wrap", "true") == 3


@pytest.mark.mariadb
def test_usage_is_summed_with_decay_from_a_recorded_history(mariadb, tmp_path, monkeypatch):
    mariadb.run(b"CREATE DATABASE moving")
    mariadb.run(gzip.decompress((RECORDED / "slurm_acct_db.sql.gz").read_bytes()), "moving")
    day, week = 86400, 7 * 86400
    mariadb.run(
        f"""DELETE FROM peer_job_table WHERE id_job > 2;
        UPDATE peer_job_table SET id_assoc = 6, id_qos = 1, tres_alloc = '1=4,3=18446744073709551614,5=10',
            time_start = {END - 2 * week}, time_end = {END - week}, time_suspended = 0, state = 3
            WHERE id_job = 1;
        UPDATE peer_job_table SET id_assoc = 4, id_qos = 1, tres_alloc = '1=1', time_start = {END - day},
            time_end = 0, time_suspended = 0, state = 1 WHERE id_job = 2;
        INSERT INTO peer_assoc_table (creation_time, user, acct, `partition`, lft, rgt, max_jobs)
            VALUES (0, 'alice', 'proj1', 'gpu', 0, 0, 1);""".encode(),
        "moving",
    )
    monkeypatch.setattr("time.time", lambda: END)

    def read(settings):
        (tmp_path / "slurm.conf").write_text(f"ClusterName=peer {settings}\nNodeName=n\nPartitionName=p")
        request, notes = read_accounts(mariadb.url("moving"), convert(tmp_path / "slurm.conf"))
        return request, notes, {each.account or each.qos: each.seconds for each in request.usage}

    request, notes, used = read("FirstJobId=70")
    last = request.roster.associations[-1]
    assert (request.next_job_id, notes) == (70, [])
    assert (last.payer, last.limits.max_jobs) == (("proj1", "alice", "gpu"), 1)
    seconds = week / math.log(2) / 4
    assert used["proj1"] == pytest.approx({"billing": 10 * seconds, "cpu": 4 * seconds, "wall": seconds})
    used = read("PriorityDecayHalfLife=0")[2]
    assert (used["dept1"]["billing"], used["normal"]["billing"]) == (day, day + 10 * week)
    assert "proj1" not in read("PriorityUsageResetPeriod=DAILY")[2]
