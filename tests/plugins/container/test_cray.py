"""The `cray` plugin, against the stand-in in libjob.c."""

import errno
import os
import subprocess
from pathlib import Path

import pytest

from batchyard.plugins.container.cgroup import Cgroup
from batchyard.plugins.container.cray import Cray
from batchyard.plugins.container.interface import ContainerSpec, Unavailable
from batchyard.plugins.container.process import Process
from tests.harness import eventually

JOB = ContainerSpec(job=2**32 + 7, attempt=0, uid=1234, memory=100)
JID_BASE = 0xF << 60


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("libjob") / "libjob.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", path, Path(__file__).with_name("libjob.c")], check=True)
    return str(path)


@pytest.fixture
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("LIBJOB_STATE", str(tmp_path))
    return tmp_path


@pytest.fixture
def plugin(state, make_node, library):
    return make_node(Cray, library=library).plugin


def calls(state):
    return (state / "calls").read_text().splitlines()


@pytest.mark.parametrize(
    ("name", "cause"), [("/missing/libjob.so", "/missing/libjob.so"), ("libc.so.6", "symbol: job_create")]
)
def test_a_missing_or_wrong_library_is_named(make_node, name, cause):
    with pytest.raises(Unavailable, match=cause):
        make_node(Cray, library=name)


@pytest.mark.rig
def test_creating_and_deleting_twice_succeed(plugin, state):
    assert [plugin.create(JOB), plugin.create(JOB)] == [True, False]
    plugin.delete(JOB)
    plugin.delete(JOB)
    verbs = ["create", "create", "end", "end"]
    assert calls(state) == [f"job_{verb}_reservation({JOB.job}, 0)" for verb in verbs]


@pytest.mark.rig
def test_attaching_creates_a_missing_reservation_and_may_be_repeated(plugin, state):
    for step in [plugin.attach(JOB, 0, 100), plugin.attach(JOB, 0, 100)]:
        step.close()
    plugin.delete(JOB)
    attach = f"job_attach_reservation({JID_BASE + os.getpid()}, {JOB.job}, 0)"
    create = f"job_create_reservation({JOB.job}, 0)"
    leave = f"job_detachpid({os.getpid()})"
    assert calls(state)[:-1] == ["job_create(0, 1234, 0)", attach, create, attach, attach, leave]


@pytest.mark.rig
@pytest.mark.parametrize("code", [errno.ENOENT, errno.EINPROGRESS, errno.EALREADY])
def test_deleting_succeeds_if_it_is_gone_or_going(plugin, state, code):
    plugin.create(JOB)
    (state / "job_end_reservation.errno").write_text(str(code))
    plugin.delete(JOB)
    assert calls(state)[-1] == f"job_end_reservation({JOB.job}, 0)"


@pytest.mark.rig
@pytest.mark.parametrize(
    ("function", "code"),
    [
        ("job_create_reservation", errno.ENOMEM),
        ("job_create_reservation", errno.EBUSY),
        ("job_create", errno.EPERM),
        ("job_attach_reservation", errno.EEXIST),
        ("job_attach_reservation", errno.ENOENT),
        ("job_end_reservation", errno.EBUSY),
    ],
)
def test_any_other_failure_is_reported_with_its_function(plugin, state, function, code):
    (state / f"{function}.errno").write_text(str(code))
    with pytest.raises(OSError, match=f"{function}: ") as failure:
        plugin.create(JOB)
        plugin.attach(JOB, 0, 100).close()
        plugin.delete(JOB)
    assert failure.value.errno == code


@pytest.mark.rig
def test_without_cgroups_shepherds_and_successors_use_processes(state, make_node, library, monkeypatch):
    def refuse(_):
        raise Unavailable("read-only")

    with monkeypatch.context() as patch:
        patch.setattr(Cgroup, "prepare", refuse)
        node = make_node(Cray, library=library)
    assert node.description == Cray(node.site).prepare() == "cray with process"
    task = node.step(node.job()).run("exec sleep 600")
    assert not Process(node.site).purge(node.job())
    eventually(lambda: not os.path.exists(f"/proc/{task}/exe"))


@pytest.mark.rig
def test_a_real_job_runs_in_a_reservation(state, make_cluster, library):
    cluster = make_cluster(nodes=1, containers={"plugin": "cray", "options": {"library": library}})
    job = cluster.submit("--wrap", f"srun cat {state}/reservation.$SLURM_JOB_ID")
    assert cluster.wait(job) == "COMPLETED"
    assert len({int(jid) for jid in cluster.output(job).split() if int(jid) > JID_BASE}) == 2
    assert "cray with cgroup" in cluster.batchyard("status").stdout
    eventually(lambda: not list(state.glob("reservation.*")))
