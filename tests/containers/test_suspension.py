"""Suspension and preemption, with real processes."""

import time

import pytest

from tests.containers.test_fencing import NODE_TIMEOUT, is_ticking, start_ticker, ticks
from tests.harness import eventually


def stays_still(cluster):
    eventually(lambda: not is_ticking(cluster))
    return not any(is_ticking(cluster) for _ in range(3))


@pytest.mark.parametrize("plugin", ["process", pytest.param("cgroup", marks=pytest.mark.root)])
def test_a_suspended_job_stays_still_through_signals_restarts_and_the_fence(make_cluster, plugin):
    cluster = make_cluster(nodes=1, containers={"plugin": plugin}, timeouts={"node": NODE_TIMEOUT})
    job, _, node = start_ticker(cluster)
    cluster.sh(f"scontrol suspend {job} && scancel -s CONT -f {job}")
    assert stays_still(cluster)
    before = len(ticks(cluster))
    with cluster.absent(node, "dispatcher"):
        began = time.monotonic()
        eventually(lambda: time.monotonic() - began > NODE_TIMEOUT)
    cluster.sh("srun true")
    assert (cluster.state(job), len(ticks(cluster))) == ("SUSPENDED", before)

    with cluster.paused(node):
        cluster.sh(f"scontrol resume {job}")
    eventually(lambda: is_ticking(cluster))

    cluster.sh(f"scontrol suspend {job}")
    assert stays_still(cluster)
    cluster.sh(f"scancel {job}")
    eventually(lambda: "term" in ticks(cluster))
    (cluster.cwd / "go").touch()
    assert cluster.wait(job) == "CANCELLED"


def test_victims_are_warned_requeued_or_suspended_and_all_is_accounted_for(make_cluster):
    def partition(name, **settings):
        return {"name": name, "nodeSets": ["n"], "defaultMemoryPerCpu": "100Mi"} | settings

    cluster = make_cluster(
        nodes=1,
        timeouts={"attendance": 2},
        preemption={"by": "partition", "timeSliceSeconds": 1},
        partitions=[
            partition("urgent", priorityTier=2),
            partition("spare", graceSeconds=600),
            partition("main", preemptMode="suspend", oversubscribe=2, default=True),
        ],
    )
    saver = cluster.script("trap 'echo saved; exit' TERM; touch up; sleep 600 & wait", name="saver.sh")
    spare = cluster.submit("-pspare", "--exclusive", "--wrap", f"srun ./{saver}")
    cluster.wait_file("up")
    assert cluster.sh("srun -Q -purgent echo ran") == "ran"
    assert "saved" in cluster.output(spare)
    assert cluster.sh(f"scancel {spare}; sacct -nPXD -j{spare} -oState").split()[0] == "PREEMPTED"

    ticker = cluster.script("until [ -e go ]; do echo 0 >>ticks; sleep 0.02; done")
    victim = cluster.submit("--exclusive", "--wrap", f"srun ./{ticker}")
    cluster.wait_file("ticks")
    urgent = cluster.submit("-purgent", "--wrap", "sleep 600")
    eventually(lambda: int(cluster.sh(f"sacct -nPX -j{victim} -oSuspended")[-2:]) > 3)
    assert stays_still(cluster)
    assert cluster.sh("sacct -nPX -sS -oJobID") == str(victim)
    cluster.sh(f"scancel {urgent}")
    eventually(lambda: is_ticking(cluster))

    peer = cluster.submit("--exclusive", "--wrap", "until [ -e go ]; do sleep 0.1; done")
    for waiting in victim, peer:
        eventually(lambda waiting=waiting: cluster.sh("squeue -h -tS -o%i") == str(waiting))
    (cluster.cwd / "go").touch()
    assert cluster.wait(victim) == cluster.wait(peer) == "COMPLETED"

    charged = sum(map(int, cluster.sh("sacct -nPXD -oCPUTimeRAW").split()))
    report = "sreport -nP -t seconds cluster utilization start=now-2hours end=now+2hours format=Allocated"
    assert int(cluster.sh(report)) == charged
