"""Run by test_v2_machine.py in its virtual machine, where they start in the topmost cgroup."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from batchyard.plugins.container.cgroup import Cgroup, cgroupfs
from batchyard.plugins.container.interface import ContainerSpec, Site
from tests.harness import ALICE, eventually
from tests.plugins.container.shepherd import another_cgroup, hog, in_child

pytestmark = pytest.mark.root
# An emulated CPU on a busy host starts the daemons more slowly than `up` would wait for.
PATIENT = "from batchyard.cli import launcher; launcher._START_SECONDS = 400; import batchyard.__main__"


@pytest.fixture(autouse=True)
def controllers():
    cgroupfs.write("/sys/fs/cgroup", "cgroup.subtree_control", "+memory +cpuset")


def service_in(group, folder, name="n1"):
    cgroupfs.write(group, "cgroup.procs", 0)
    return Cgroup(Site(name, f"{folder}/{name}"))


def test_the_topmost_cgroup_may_be_shared(make_node):
    assert make_node(Cgroup).description == "cgroup (v2)"
    assert Path("/proc/self/cgroup").read_text() == "0::/\n"


def test_tasks_do_not_inherit_the_services_shield_from_the_oom_killer(make_node):
    score = Path("/proc/self/oom_score_adj")
    score.write_text("-1000")
    try:
        node = make_node(Cgroup)
        step = node.step(node.job(memory=20))
    finally:
        score.write_text("0")
    step.run(hog(60))
    eventually(step.out_of_memory)


def test_daemons_step_aside_in_their_own_unit_and_return_after_the_last(tmp_path):
    (tmp_path / "batchyard").write_text("input()")

    def two_nodes():
        first = service_in(unit, tmp_path)
        command = [sys.executable, "-S", tmp_path / "batchyard"]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as launcher:
            assert first.prepare() == "cgroup (v2)"
            second = Cgroup(Site("n2", f"{tmp_path}/n2"))
            second.prepare()
            assert {os.getpid(), launcher.pid} == set(cgroupfs.own_pids(f"{unit}/batchyard-daemons"))
            assert len(cgroupfs.children(unit)) == 3
            first.release()
            job = ContainerSpec(1, 0, 0, 100)
            assert second.create(job)
            second.delete(job)
            second.release()
            assert {os.getpid(), launcher.pid} == set(cgroupfs.own_pids(unit))
            launcher.communicate(b"\n")

    with another_cgroup("memory") as unit:
        assert in_child(two_nodes) == "None"
        assert cgroupfs.children(unit) == []


def test_a_cgroup_shared_with_a_stranger_is_left_alone(tmp_path):
    with another_cgroup("memory") as session, subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        cgroupfs.write(session, "cgroup.procs", stranger.pid)
        assert f"also holds process {stranger.pid} (cat)" in in_child(
            lambda: service_in(session, tmp_path).prepare()
        )
        assert (cgroupfs.own_pids(session), cgroupfs.children(session)) == ([stranger.pid], [])


def test_a_cgroup_without_the_memory_controller_is_refused(tmp_path):
    with another_cgroup("memory") as parent:
        os.mkdir(unit := f"{parent}/unit")
        assert "memory controller is not delegated" in in_child(lambda: service_in(unit, tmp_path).prepare())


def test_an_ordinary_user_has_what_was_delegated():
    def as_user():
        plugin = service_in(unit, f"/dev/shm/{os.getpid()}")
        os.setuid(ALICE)
        description = plugin.prepare()
        job = ContainerSpec(1, 0, ALICE, 100, cpus=(0,), denied_devices=("/dev/full",))
        step = plugin.attach(job, 0, 50)
        step.enter()
        return description, step.hides_devices, step.pids() == [os.getpid()], os.sched_getaffinity(0)

    with another_cgroup("memory") as parent:
        cgroupfs.write(parent, "cgroup.subtree_control", "+memory")
        os.mkdir(unit := f"{parent}/unit")
        for name in ("", "cgroup.procs", "cgroup.subtree_control"):
            os.chown(f"{unit}/{name}", ALICE, ALICE)
        assert in_child(as_user) == str(("cgroup (v2, no cpuset, no device rules)", False, True, {0}))


@pytest.mark.timeout(600)
def test_a_real_job_in_a_delegated_unit(make_cluster):
    with another_cgroup("memory") as unit:
        cluster = make_cluster(up=False)
        shutil.copytree("founded", cluster.dir)
        enter = ["sh", "-c", f'echo 0 >{unit}/cgroup.procs && exec "$@"', "sh"]
        command = cluster.script(PATIENT, name="batchyard")
        cluster.sh(*enter, sys.executable, "-P", command, "up", "--detach", "--dir", cluster.dir, timeout=450)
        script = cluster.script("cat /proc/self/cgroup", "dd if=/dev/zero of=/dev/null bs=200M count=1")
        job = cluster.submit("--mem=50M", script)
        state = cluster.wait(job)
        cluster.down()
        assert state == "OUT_OF_MEMORY"
        assert f"/{os.path.basename(unit)}/batchyard-node-n1-" in cluster.output(job)
        assert cgroupfs.children(unit) == []
