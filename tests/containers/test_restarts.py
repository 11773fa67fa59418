"""The container service dies, and its jobs do not notice."""

import os
import random
import resource
import signal
import time

import psutil

from tests.harness import eventually

GATE = "touch up; until [ -e go ]; do sleep 0.02; done"


def test_jobs_keep_their_exit_codes_whether_they_end_before_or_after_the_restart(make_cluster):
    cluster = make_cluster(nodes=1)
    early = cluster.submit("--wrap", f"{GATE}; touch left; exit 3")
    late = cluster.submit("--wrap", "touch up2; until [ -e go2 ]; do sleep 0.02; done; exit 4")
    cluster.wait_file("up"), cluster.wait_file("up2")
    cluster.kill("n1", signal.SIGTERM)
    with cluster.absent("n1"):
        (cluster.cwd / "go").touch()
        cluster.wait_file("left")
    cluster.wait(early)
    assert cluster.state(late) == "RUNNING"
    (cluster.cwd / "go2").touch()
    cluster.wait(late)
    assert cluster.sh(f"sacct -nPXD -j {early},{late} -o ExitCode").split() == ["3:0", "4:0"]


def test_each_job_of_a_flood_runs_once_however_the_service_is_killed(make_cluster):
    cluster, chance = make_cluster(nodes=1), random.Random(1)
    job = cluster.submit("-a1-400", "-o/dev/null", "--wrap", "echo $SLURM_ARRAY_TASK_ID >>ran")
    ran = cluster.wait_file("ran")
    for _ in range(5):
        size = ran.stat().st_size
        eventually(
            lambda size=size: ran.stat().st_size > size + 40 or not cluster.sh("squeue -h"), interval=0.002
        )
        time.sleep(chance.random() / 100)
        cluster.kill("n1")
    assert cluster.wait(job) == "COMPLETED"
    assert sorted(map(int, ran.read_text().split())) == list(range(1, 401))


def test_a_steps_streams_lose_and_repeat_nothing(make_cluster):
    cluster = make_cluster(nodes=1)
    srun = cluster.start("seq 3000000 | srun cat")
    lines = []
    for _ in range(2):
        lines += (srun.stdout.readline() for _ in range(200_000))
        cluster.kill("n1")
    assert "".join(lines) + srun.stdout.read() == "".join(f"{n}\n" for n in range(1, 3_000_001))
    assert srun.wait() == 0


def test_a_job_whose_processes_died_with_the_service_is_requeued(make_cluster):
    cluster = make_cluster(nodes=1)
    job = cluster.submit("--wrap", f"echo ${{SLURM_RESTART_COUNT:-0}}; {GATE}")
    cluster.wait_file("up")
    parent = psutil.Process(cluster.pid("n1")).children()[0]
    shepherds = parent.children()
    with cluster.absent("n1"):
        for process in parent, *shepherds:
            process.kill()
    eventually(lambda: cluster.output(job).split() == ["0", "1"])
    (cluster.cwd / "go").touch()
    assert cluster.wait(job) == "COMPLETED"


def test_the_shepherds_parent_is_replaced(make_cluster):
    cluster = make_cluster(nodes=1)
    job = cluster.submit("--wrap", GATE)
    cluster.wait_file("up")
    psutil.Process(cluster.pid("n1")).children()[0].kill()
    cluster.sh("srun touch go")
    assert cluster.wait(job) == "COMPLETED"


def test_a_spool_that_takes_nothing_drains_the_node_and_loses_no_job(make_cluster):
    cluster = make_cluster(nodes=1)
    service, unlimited = cluster.pid("n1"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(service, resource.RLIMIT_FSIZE, (16, unlimited[1]))
    job = cluster.submit("--wrap", "echo ran")
    assert "Cannot set up job" in eventually(lambda: cluster.sh("sinfo -hR -o %E"))
    resource.prlimit(service, resource.RLIMIT_FSIZE, unlimited)
    cluster.sh("scontrol update NodeName=n1 State=RESUME")
    assert cluster.wait(job) == "COMPLETED"
    assert cluster.output(job) == "ran\n"
    assert cluster.pid("n1") == service


def test_a_second_service_cannot_share_a_spool(cluster):
    result = cluster.run(*psutil.Process(cluster.pid("n1")).cmdline())
    assert result.returncode == os.EX_CONFIG
    assert "another container service is using" in result.stderr.splitlines()[-1]
