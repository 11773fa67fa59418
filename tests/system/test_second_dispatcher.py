"""Two dispatchers on one store."""

import sqlite3
from contextlib import closing, contextmanager

import psutil

from batchyard.transport.requests import GetCluster
from tests.harness import eventually, is_alive

NOTE_RUN = ("-o", "/dev/null", "--wrap", "echo $SLURM_JOB_ID >>ran")


@contextmanager
def paused_between_commits(cluster):
    """Paused within a commit, it would hold SQLite's write lock, and nobody could take over."""
    dispatcher = psutil.Process(cluster.pid("dispatcher"))
    with closing(sqlite3.connect(cluster.dir / "store/batchyard.db", timeout=60)) as store:
        store.execute("BEGIN IMMEDIATE")
        with cluster.paused("dispatcher"):
            eventually(lambda: dispatcher.status() == psutil.STATUS_STOPPED)
            store.rollback()
            yield


def test_a_second_dispatcher_stands_by_and_a_replaced_one_cannot_act_when_it_wakes(make_cluster):
    cluster = make_cluster(nodes=1)
    first = cluster.pid("dispatcher")
    before = cluster.call(GetCluster())
    with (cluster.dir / "log/second.log").open("w") as log:
        second = cluster.start(*psutil.Process(first).cmdline(), cwd=cluster.dir, stdout=log, stderr=log)
    eventually(lambda: "standing by" in cluster.log("second"))
    jobs = [cluster.submit("--wait", *NOTE_RUN)]
    survivor = cluster.submit("--wrap", "echo began; until [ -e stop ]; do sleep 0.1; done")
    cluster.wait_running(survivor)
    assert psutil.Process(second.pid).net_connections() == []
    assert cluster.call(GetCluster()).epoch == before.epoch

    with paused_between_commits(cluster):
        # This request also lies in the paused one's socket, for it to find when it wakes.
        jobs.append(cluster.submit("--wait", *NOTE_RUN))
        after = cluster.call(GetCluster())
        assert after.epoch == before.epoch + 1
    eventually(lambda: not is_alive(first))
    assert "another dispatcher has taken over" in cluster.log("dispatcher")

    (cluster.cwd / "stop").touch()
    jobs.append(cluster.submit("--wait", *NOTE_RUN))
    assert cluster.wait(survivor) == "COMPLETED"
    assert cluster.output(survivor) == "began\n"
    assert cluster.sh("cat ran").split() == [str(job) for job in jobs]
    assert cluster.sh("sacct -nPXD -o JobID,State").split() == [f"{job}|COMPLETED" for job in range(1, 5)]
    assert cluster.call(GetCluster()).address == after.address
    second.terminate()
    assert second.wait(60) == 0
