"""The `cgroup` plugin, under whichever version the host has. test_v2_machine.py runs these under v2."""

import os
import stat
from pathlib import Path

import pytest

from batchyard.plugins.container.cgroup import Cgroup, cgroupfs, v2
from batchyard.plugins.container.interface import Site, Unavailable
from tests.harness import ALICE, eventually, is_alive
from tests.plugins.container.shepherd import another_cgroup, in_child


@pytest.fixture
def node(make_node):
    return make_node(Cgroup)


def roots(plugin):
    return {Path(root) for root in plugin._trees[0].roots.values()}


@pytest.mark.root
def test_everything_is_beneath_the_services_own_cgroup_and_goes_with_it(node):
    made = roots(node.plugin)
    assert node.description in ("cgroup (v1)", "cgroup (v2)")
    assert {str(root.parent) for root in made} <= set(cgroupfs.own_cgroups().values())
    job = node.job(cpus=(min(os.sched_getaffinity(0)),), denied_devices=("/dev/full",))
    node.step(job, memory=50).run("exec sleep 600")
    with pytest.raises(OSError, match="still has processes"):
        node.plugin.delete(job)
    eventually(lambda: node.plugin.purge(job))
    node.plugin.delete(job)
    assert [cgroupfs.children(str(root)) for root in made] == [[]] * len(made)
    node.close()
    assert not any(root.exists() for root in made)


@pytest.mark.root
def test_a_task_cannot_widen_its_cpus(node):
    allowed = os.sched_getaffinity(0)
    task = node.step(node.job(cpus=(max(allowed),))).run("exec sleep 600")
    os.sched_setaffinity(task, allowed)
    assert os.sched_getaffinity(task) == {max(allowed)}


@pytest.mark.root
def test_only_the_denied_devices_are_refused_under_any_name(node):
    alias = node.folder / "alias"
    os.mknod(alias, stat.S_IFCHR | 0o666, os.stat("/dev/full").st_rdev)
    job = node.job(denied_devices=("/dev/missing", str(alias), "/etc/passwd", "/dev/urandom"))
    node.plugin.create(job)
    node.plugin.create(job)
    probe = "for name in zero full random urandom; do head -c1 /dev/$name >/dev/null && echo $name; done >"
    for step, output in ((node.step(job), "denied"), (node.step(node.job(2)), "free")):
        assert step.hides_devices == (output == "denied")
        step.run(probe + output)
        step.finish()
    assert (node.folder / "denied").read_text().split() == ["zero", "random"]
    assert (node.folder / "free").read_text().split() == ["zero", "full", "random", "urandom"]


@pytest.mark.root
def test_missing_device_files_hide_nothing(node):
    assert not node.step(node.job(denied_devices=("/dev/missing",))).hides_devices


@pytest.mark.root
def test_swap_gives_no_more_room(node):
    job = node.job(memory=64)
    node.plugin.create(job)
    group = Path(node.plugin._trees[0].job_group(job))
    wanted = {"memory.swap.max": 0, "memory.memsw.limit_in_bytes": 64 << 20, "memory.swappiness": 0}
    name = next(name for name in wanted if (group / name).exists())
    assert int((group / name).read_text()) == wanted[name]


@pytest.mark.root
@pytest.mark.parametrize("controller", ["memory", "freezer"])
def test_a_service_restarted_in_another_cgroup_finds_its_jobs(node, controller):
    job, later = node.job(1), node.job(2)
    step = node.step(job)
    task = step.run("exec sleep 600")
    step.die()
    former = roots(node.plugin)
    node.plugin._let_go()  # as the service's death would

    def successor():
        cgroupfs.write(elsewhere, "cgroup.procs", 0)
        plugin = Cgroup(node.site)
        plugin.prepare()
        created = plugin.create(job), plugin.create(later)
        eventually(lambda: plugin.purge(job))
        plugin.delete(job)
        plugin.delete(later)
        plugin.release()
        return created

    with another_cgroup(controller) as elsewhere:
        assert in_child(successor) == "(False, True)"
        assert cgroupfs.children(elsewhere) == []
    assert not is_alive(task)
    assert not any(root.exists() for root in former)


@pytest.mark.root
def test_what_a_killed_service_abandoned_is_removed_unless_in_use(make_node):
    running, idle, busy, starting = (make_node(Cgroup, name) for name in ("n1", "n2", "n3", "n4"))
    idle.plugin.create(idle.job())
    step = busy.step(busy.job())
    task = step.run("exec sleep 600")
    step.die()
    for node in (idle, busy):
        node.plugin._let_go()
    waiting = starting.step(starting.job())
    starting.plugin._let_go()
    make_node(Cgroup, "n5")
    assert all(root.exists() for root in roots(running.plugin))
    assert not any(root.exists() for root in roots(idle.plugin))
    assert busy.step(busy.job()).pids() == [task]
    assert [waiting.run("exec sleep 600")] == waiting.pids()


@pytest.mark.root
def test_an_ordinary_user_is_told_why_it_is_unavailable(tmp_path):
    plugin = Cgroup(Site("n1", str(tmp_path)))

    def prepare():
        os.setuid(ALICE)
        return plugin.prepare()

    answer = in_child(prepare)
    assert answer.startswith(Unavailable.__name__)
    assert "Permission denied" in answer


@pytest.mark.parametrize(
    ("command", "ours"),
    [
        ("/venv/bin/python3.11 -P -m batchyard.containers --node n1", True),
        ("python -m batchyard up", True),
        ("/venv/bin/python /venv/bin/batchyard up", True),
        ("python -m pytest batchyard", False),
        ("python batchyard.py", False),
        ("python -m batchyard_operator", False),
        ("python3 -I -m batchyard_operator.pod node", True),
        ("less batchyard", False),
        ("python", False),
        ("", False),
    ],
)
def test_only_batchyards_own_processes_may_be_moved(command, ours):
    assert v2.is_batchyard(command.split(" ")) == ours
