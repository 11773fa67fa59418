"""Two attempts of a job never write at once, and an absent dispatcher stops nothing."""

import time

import pytest

from tests.harness import eventually, is_alive

NODE_TIMEOUT = 4
TICKER = (
    "trap 'echo term >>ticks' TERM; echo $$ $SLURMD_NODENAME >new; mv new where",
    "until [ -e go ]; do echo ${SLURM_RESTART_COUNT:-0} >>ticks; sleep 0.02; done",
)


def start_ticker(cluster):
    job = cluster.submit(cluster.script(*TICKER))
    pid, node = cluster.wait_file("where").read_text().split()
    cluster.wait_file("ticks")
    return job, int(pid), node


def ticks(cluster):
    return (cluster.cwd / "ticks").read_text().split()


def is_ticking(cluster):
    before = len(ticks(cluster))
    time.sleep(0.4)
    return len(ticks(cluster)) > before


@pytest.mark.parametrize("plugin", ["process", pytest.param("cgroup", marks=pytest.mark.root)])
def test_a_job_on_a_silent_node_never_writes_after_its_next_attempt_begins(make_cluster, plugin):
    cluster = make_cluster(nodes=2, containers={"plugin": plugin}, timeouts={"node": NODE_TIMEOUT})
    job, first, node = start_ticker(cluster)
    with cluster.paused(node):
        eventually(lambda: ticks(cluster).count("1") > 5)
        assert is_alive(first)
    eventually(lambda: not is_alive(first))
    (cluster.cwd / "go").touch()
    assert cluster.wait(job) == "COMPLETED"
    assert ticks(cluster) == sorted(ticks(cluster))
    assert "term" not in ticks(cluster)
    assert cluster.output(job) == ""


def test_a_frozen_job_is_thawed_if_it_is_still_the_nodes_own(make_cluster):
    cluster = make_cluster(nodes=1, timeouts={"node": NODE_TIMEOUT})
    job, _, node = start_ticker(cluster)
    with cluster.absent(node, "dispatcher"):
        eventually(lambda: not is_ticking(cluster))
    eventually(lambda: is_ticking(cluster))
    (cluster.cwd / "go").touch()
    assert cluster.wait(job) == "COMPLETED"
    assert set(ticks(cluster)) == {"0"}


def test_work_goes_on_without_the_dispatcher_even_if_the_service_restarts(make_cluster):
    cluster = make_cluster(nodes=3, timeouts={"node": 6})
    job, _, node = start_ticker(cluster)
    with cluster.paused("dispatcher"):
        began = time.monotonic()
        cluster.kill(node)
        eventually(lambda: time.monotonic() - began > 6)
        eventually(lambda: is_ticking(cluster), timeout=10)
    (cluster.cwd / "go").touch()
    assert cluster.wait(job) == "COMPLETED"
    assert set(ticks(cluster)) == {"0"}


def test_a_node_that_hears_neither_dispatcher_nor_witnesses_freezes(make_cluster):
    cluster = make_cluster(nodes=2, timeouts={"node": NODE_TIMEOUT})
    _, _, node = start_ticker(cluster)
    with cluster.paused("dispatcher", "n2" if node == "n1" else "n1"):
        eventually(lambda: not is_ticking(cluster))
    eventually(lambda: is_ticking(cluster))
    (cluster.cwd / "go").touch()
