"""Prologs, epilogs, and containers that misbehave."""

import re

import pytest

from tests.harness import eventually

AWKWARD_PLUGIN = """
import errno, os, time
from batchyard.plugins.container.process import Process

def asked(name):
    return os.path.exists(os.path.join(os.path.dirname(__file__), name))

class Awkward(Process):
    def purge(self, container, step=None):
        return not asked("unkillable") and super().purge(container, step)

    def delete(self, container):
        if asked("undeletable"):
            time.sleep(3.1)
            raise OSError(errno.EIO, "it will not go")
        super().delete(container)
"""


@pytest.fixture
def with_hooks(make_cluster):
    def make(prolog="", epilog="", **settings):
        cluster = make_cluster(up=False, **{"nodes": 1} | settings)
        for name, line in ("prolog", prolog), ("epilog", epilog):
            cluster.script(f"cd {cluster.cwd}", f"echo {name} $SLURMD_NODENAME >>order", line, name=name)
        return cluster.up(containers={name: str(cluster.cwd / name) for name in ("prolog", "epilog")})

    return make


def order(cluster):
    return (cluster.cwd / "order").read_text().splitlines()


def drained(cluster):
    return eventually(lambda: cluster.sh("sinfo -hR -o '%N %E'"))


def resume(cluster):
    cluster.sh("scontrol update NodeName=n1 State=RESUME")


def test_hooks_surround_the_job_once_through_restarts_and_get_nothing_of_the_users(with_hooks):
    def gate(name):
        return f"env >{name}.env; until [ -e {name}.go ]; do sleep 0.02; done"

    cluster = with_hooks(gate("prolog"), gate("epilog"))
    job = cluster.submit("--wrap", "echo job >>order", env={"PLANTED": "1"})
    for name, state in ("prolog", "CONFIGURING"), ("epilog", "COMPLETING"):
        cluster.wait_file(f"{name}.env")
        cluster.kill("n1")
        eventually(lambda state=state: cluster.state(job) == state)
        (cluster.cwd / f"{name}.go").touch()
    assert cluster.wait(job) == "COMPLETED"
    assert order(cluster) == ["prolog n1", "job", "epilog n1"]
    environment = (cluster.cwd / "prolog.env").read_text()
    assert f"SLURM_JOB_ID={job}\n" in environment
    assert "PLANTED" not in environment


def test_a_failed_prolog_drains_its_node_and_the_job_runs_elsewhere(with_hooks):
    cluster = with_hooks('[ "$SLURMD_NODENAME" = n2 ] || exit 3', nodes=2)
    job = cluster.submit("--wrap", "echo $SLURMD_NODENAME")
    assert cluster.wait(job) == "COMPLETED"
    assert cluster.output(job) == "n2\n"
    assert re.fullmatch(f"n1 Prolog error: .* exited with 3 for job {job}", drained(cluster))


def test_an_epilog_that_hangs_is_killed_and_drains_its_node(with_hooks):
    cluster = with_hooks(epilog="sleep 600", timeouts={"hook": 2})
    assert cluster.wait(cluster.submit("--wrap", "true")) == "COMPLETED"
    assert re.match("n1 Epilog error: .* ran for over 2 s", drained(cluster))


def test_a_container_that_is_unknown_stubborn_or_slow_is_reported(make_cluster, tmp_path):
    (tmp_path / "awkward.py").write_text(AWKWARD_PLUGIN)
    (tmp_path / "awkward-1.dist-info").mkdir()
    (tmp_path / "awkward-1.dist-info/METADATA").write_text("Name: awkward\nVersion: 1\n")
    (tmp_path / "awkward-1.dist-info/entry_points.txt").write_text(
        "[batchyard.container]\nawkward = awkward:Awkward\n"
    )
    cluster = make_cluster(
        nodes=1,
        containers={"plugin": "awkward", "debug": ["calls", "times"]},
        timeouts={"unkillable": 0.2},
        environment={"PYTHONPATH": str(tmp_path)},
    )
    (cluster.dir / "spool/n1/plugins/awkward/job_1.0").mkdir()
    (tmp_path / "unkillable").touch()
    job = cluster.submit("--wrap", "true")
    assert drained(cluster) == f"n1 Kill task failed: job {job} outlived SIGKILL"
    assert cluster.state(job) == "COMPLETING"
    resume(cluster)
    (tmp_path / "undeletable").touch()
    (tmp_path / "unkillable").unlink()
    assert cluster.wait(job) == "COMPLETED"
    assert "it will not go" in drained(cluster)
    for line in (
        "ERROR the container of job 1 exists but was not in the spool",
        r"INFO container call attach\(ContainerSpec\(job=1,",
        "INFO container call create took",
        r"WARNING container call delete took ([3-9]|\d\d)",
    ):
        assert re.search(line, cluster.log("n1"))


def test_a_missing_container_plugin_stops_the_start_by_name(make_cluster):
    result = make_cluster(nodes=1, up=False, containers={"plugin": "nonesuch"}).try_apply()
    assert result.returncode != 0
    assert "no container plugin 'nonesuch'" in result.stderr
