"""Real jobs under each plugin."""

import os
import signal
import time

import pytest

from batchyard.containers import door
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


def log_in(cluster, script):
    """A process that joins the job as sshd's would, and then runs the script."""
    login = cluster.start(f"read -r; . {cluster.dir}/spool/n1/logins/$UID; {script}")
    assert door.ask(f"{cluster.dir}/spool/n1", os.getuid(), login.pid) == ""
    login.stdin.write("\n")
    login.stdin.flush()
    return login


def test_a_login_joins_the_extern_step_outlives_a_restart_and_ends_with_the_job(cluster, plugin):
    spool = f"{cluster.dir}/spool/n1"
    assert door.ask(spool, os.getuid()) == "you have no running job on this node"
    job = cluster.submit("-c1", "--gpus=1", "--wrap", "touch up; until [ -e go ]; do sleep 0.1; done")
    cluster.wait_file("up")
    assert door.ask(spool, os.getuid() + 1) == "you have no running job on this node"
    daemon = """(setsid env -i /bin/bash -c 'trap "" TERM HUP; echo $$ >p; mv p pid; exec sleep 600' &)"""
    seen = f"echo $SLURM_JOB_ID $CUDA_VISIBLE_DEVICES $(nproc) $(head -c0 {GPU_FILES[1]} && echo open)"
    output, _ = log_in(cluster, f"{daemon} &>/dev/null; {seen}").communicate()
    assert output.split() == [str(job), "0", "1", *["open"] * (plugin == "process")]
    left = int(cluster.wait_file("pid").read_text())
    eventually(lambda: f"{job}.extern" in cluster.sh("squeue -hs -o%i").split())
    cluster.kill("n1")
    eventually(lambda: not door.ask(spool, os.getuid()))
    eventually(lambda: str(left) in cluster.run(f"sstat -nP --pidformat -j{job}.extern").stdout)
    second = log_in(cluster, "exec sleep 600")
    (cluster.cwd / "go").touch()
    assert cluster.wait(job) == "COMPLETED"
    assert (is_alive(left), second.wait()) == (False, -signal.SIGTERM)
    assert states(cluster, job)[f"{job}.extern"] == "COMPLETED"
    eventually(lambda: not os.listdir(f"{spool}/logins"))


def test_a_login_has_the_jobs_memory_limit_and_can_be_cancelled_alone(cluster):
    job = cluster.submit("--mem=50M", "--wrap", "touch up; sleep 600")
    cluster.wait_file("up")
    login = log_in(cluster, f"{HOG}; echo $?; exec sleep 600")
    assert login.stdout.readline() == "137\n"
    cluster.sh(f"scancel {job}.extern")
    assert login.wait() == -signal.SIGKILL
    eventually(lambda: states(cluster, job)[f"{job}.extern"] == "OUT_OF_MEMORY")
    assert cluster.state(job) == "RUNNING"


def test_a_login_needs_no_dispatcher_and_is_suspended_with_its_job(cluster):
    job = cluster.submit("--wrap", "touch up; sleep 600")
    cluster.wait_file("up")
    with cluster.paused("dispatcher"):
        login = log_in(cluster, "while sleep 0.02; do echo >>ticks; done")
        ticks = cluster.wait_file("ticks")
    cluster.sh(f"scontrol suspend {job}")
    eventually(lambda: door.ask(f"{cluster.dir}/spool/n1", os.getuid()))

    def moves():
        before = ticks.stat().st_size
        time.sleep(0.3)
        return ticks.stat().st_size > before

    eventually(lambda: not moves())
    cluster.sh(f"scontrol resume {job}")
    eventually(moves)
    cluster.sh(f"scontrol suspend {job}; scancel {job}")
    assert login.wait(60) in (-signal.SIGTERM, 0)
