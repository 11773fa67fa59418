"""Real jobs under each plugin."""

import os
import signal
import time

import pytest

from tests.harness import eventually, is_alive, running_cluster

GPU_FILES = ["/dev/full", "/dev/urandom"]
HOG = "dd if=/dev/zero bs=200M count=1 2>/dev/null > >(sleep 5)"


@pytest.fixture(scope="module", params=["process", pytest.param("cgroup", marks=pytest.mark.root)])
def plugin(request):
    return request.param


@pytest.fixture(scope="module")
def one_node(plugin):
    cpus = len(os.sched_getaffinity(0))
    node_set = {"name": "n", "replicas": 1, "cpus": cpus, "memory": "4Gi", "gpus": 2, "gpuDevices": GPU_FILES}
    with running_cluster(
        nodeSets=[node_set], containers={"plugin": plugin}, timeouts={"killWait": 1}
    ) as cluster:
        yield cluster


@pytest.fixture
def cluster(one_node):
    yield one_node
    one_node.reset()


def states(cluster, job):
    return dict(row.split("|") for row in cluster.sh(f"sacct -nP -j{job} -oJobID,State").splitlines())


def test_status_names_the_plugin(cluster, plugin):
    assert plugin in cluster.batchyard("status").stdout


def test_a_job_that_makes_a_daemon_leaves_nothing(cluster):
    daemon = """(setsid env -i /bin/bash -c 'trap "" TERM HUP; echo $$ >p; mv p pid; exec sleep 600' &)"""
    job = cluster.submit(cluster.script(daemon, "until [ -e pid ]; do sleep 0.05; done"))
    assert cluster.wait(job) == "COMPLETED"
    assert not is_alive(int((cluster.cwd / "pid").read_text()))


def test_a_batch_script_over_its_memory_is_out_of_memory(cluster):
    job = cluster.submit("--mem=50M", cluster.script(HOG))
    assert cluster.wait(job) == "OUT_OF_MEMORY"
    assert states(cluster, job) == {f"{job}": "OUT_OF_MEMORY", f"{job}.batch": "OUT_OF_MEMORY"}


def test_a_step_over_its_memory_is_out_of_memory_and_the_script_goes_on(cluster):
    job = cluster.submit("--mem=500M", cluster.script(f"srun --mem=50M bash -c '{HOG}'", "srun true"))
    cluster.wait(job)
    found = states(cluster, job)
    assert [found[f"{job}.{step}"] for step in ("0", "1", "batch")] == ["OUT_OF_MEMORY", *["COMPLETED"] * 2]


def test_a_job_sees_only_its_cpus(cluster):
    job = cluster.submit("-c1", "--wrap", "nproc; srun nproc")
    cluster.wait(job)
    assert cluster.output(job).split() == ["1", "1"]


def test_cgroups_refuse_other_jobs_gpus(cluster, plugin):
    probe = f"for file in {' '.join(GPU_FILES)}; do head -c1 $file >/dev/null 2>&1 && echo $file; done; true"
    jobs = [cluster.submit(*gpus, "--wrap", probe) for gpus in ([], ["--gres=gpu:1"], ["--gres=gpu:2"])]
    assert [cluster.wait(job) for job in jobs] == ["COMPLETED"] * 3
    opened = [len(cluster.output(job).split()) for job in jobs]
    assert opened == ([0, 1, 2] if plugin == "cgroup" else [2, 2, 2])


def test_a_job_whose_shepherd_dies_leaves_nothing(cluster):
    script = cluster.script("(setsid env -i /bin/sleep 600 & echo $PPID $! >p)", "mv p pids", "sleep 600")
    job = cluster.submit("--no-requeue", script)
    shepherd, daemon = map(int, cluster.wait_file("pids").read_text().split())
    os.kill(shepherd, signal.SIGKILL)
    assert cluster.wait(job) != "COMPLETED"
    assert not is_alive(daemon)


def test_a_restarted_service_ends_its_predecessors_job(cluster):
    job = cluster.submit(cluster.script("(setsid sleep 600 & echo $! >p)", "mv p pid", "sleep 600"))
    daemon = int(cluster.wait_file("pid").read_text())
    cluster.kill("n1")
    cluster.sh("scancel", job)
    assert cluster.wait(job) == "CANCELLED"
    assert not is_alive(daemon)


def test_a_job_is_frozen_while_its_lease_is_out(make_cluster, plugin):
    cluster = make_cluster(nodes=1, containers={"plugin": plugin}, timeouts={"node": 2, "killWait": 1})
    job = cluster.submit("--wrap", "setsid sh -c 'while :; do echo >>ticks; sleep 0.01; done'")
    ticks = cluster.wait_file("ticks")

    def is_ticking():
        before = ticks.stat().st_size
        time.sleep(0.3)
        return ticks.stat().st_size > before

    with cluster.paused("n1"):
        eventually(lambda: not is_ticking())
    eventually(is_ticking)
    cluster.sh("scancel", job)
    assert cluster.wait(job) == "CANCELLED"
    assert not is_ticking()
