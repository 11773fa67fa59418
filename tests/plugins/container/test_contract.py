"""What every container plugin must do, with real processes."""

import os
import signal
import time

import pytest

from batchyard.model.step import BATCH_STEP
from batchyard.plugins.container.interface import Unavailable
from tests.harness import eventually, is_alive
from tests.plugins.container.shepherd import hog, python

ESCAPE = "(setsid env -i /bin/bash -c 'echo $$ >pid{0}; exec sleep 600' &)"
TICKER = "while :; do echo >>ticks; sleep 0.01; done"


def pid_in(path):
    return int(eventually(lambda: path.exists() and path.read_text()))


def test_creating_and_deleting_may_be_repeated(node):
    job = node.job()
    node.plugin.delete(job)
    assert node.plugin.purge(job)
    assert [node.plugin.create(job), node.plugin.create(job)] == [True, False]
    node.plugin.delete(job)
    node.plugin.delete(job)
    assert node.plugin.create(job)


def test_attaching_creates_a_missing_container_and_may_be_repeated(node):
    job = node.job()
    node.step(job)
    again = node.step(job)
    assert not node.plugin.create(job)
    assert [again.run("exec sleep 600")] == again.pids()


def test_a_misspelt_option_is_refused_by_name(node, make_node):
    with pytest.raises(Unavailable, match="no option 'libary'"):
        make_node(node.kind, "n2", libary="x")


def test_a_daemon_stays_in_its_step_and_dies_with_it(node):
    job = node.job()
    step, other = node.step(job, BATCH_STEP), node.step(job, 0)
    bystander = other.run("exec sleep 600")
    step.run(ESCAPE.format(""))
    daemon = pid_in(node.folder / "pid")
    eventually(lambda: step.pids() == [daemon])
    step.kill()
    step.finish()
    assert not is_alive(daemon)
    assert other.pids() == [bystander]


def test_a_signal_reaches_every_process(node):
    step = node.step(node.job())
    listener = "(trap 'echo >got{0}; exit' USR1; echo $BASHPID >pid{0}; while :; do sleep 0.05; done) &"
    step.run(listener.format(1) + listener.format(2))
    for name in ("pid1", "pid2"):
        pid_in(node.folder / name)
    step.signal(signal.SIGUSR1)
    step.finish()
    assert sorted(path.name for path in node.folder.glob("got*")) == ["got1", "got2"]


def test_kill_catches_processes_that_keep_forking_and_leaving(node):
    step = node.step(node.job())
    hopper = """
import os, time
end = time.time() + 100
os.fork()
open("started", "w").close()
while time.time() < end and not os.fork():
    os.setsid()
os._exit(0)"""
    step.run(python(hopper))
    eventually(lambda: step.is_empty() or (node.folder / "started").exists())
    assert not step.is_empty()
    eventually(lambda: step.kill() or step.is_empty(), timeout=30)


def test_a_frozen_step_does_nothing_until_thawed_and_can_be_killed(node):
    step, ticks = node.step(node.job()), node.folder / "ticks"
    step.run(f"(setsid bash -c '{TICKER}' &); {TICKER}")
    eventually(ticks.exists)
    step.freeze()
    before = ticks.stat().st_size
    time.sleep(0.2)
    assert ticks.stat().st_size == before
    step.thaw()
    eventually(lambda: ticks.stat().st_size > before)
    step.freeze()
    step.kill()
    step.finish()


def test_tasks_are_confined_to_the_jobs_cpus(node):
    cpu = max(os.sched_getaffinity(0))
    task = node.step(node.job(cpus=(cpu,))).run("exec sleep 600")
    assert os.sched_getaffinity(task) == {cpu}


def test_only_the_step_over_its_own_limit_is_out_of_memory(node):
    job = node.job()
    batch, greedy = node.step(job, BATCH_STEP), node.step(job, 0, memory=20)
    bystander = batch.run("exec sleep 600")
    greedy.run(hog(60))
    eventually(greedy.out_of_memory)
    assert not batch.out_of_memory()
    assert is_alive(bystander)


def test_a_batch_script_is_held_to_the_jobs_limit(node):
    batch = node.step(node.job(memory=20), BATCH_STEP)
    assert not batch.out_of_memory()
    batch.run(hog(60))
    eventually(batch.out_of_memory)


def test_steps_share_the_jobs_limit_and_the_largest_pays(node):
    job = node.job(memory=100)
    large, small = node.step(job, BATCH_STEP), node.step(job, 1)
    large.run("dd if=/dev/zero bs=80M count=1 | { head -c1 >full; sleep 600; }")
    eventually(lambda: (node.folder / "full").exists() and (node.folder / "full").stat().st_size)
    assert not large.out_of_memory()
    small.run(hog(35))
    eventually(lambda: small.out_of_memory() or large.out_of_memory())
    assert (large.out_of_memory(), small.out_of_memory()) == (True, False)


def test_pages_shared_with_forked_workers_count_once(node):
    step = node.step(node.job(memory=100))
    loader = """
import os, time
data = b"x" * (50 << 20)
for _ in range(5):
    os.fork() or time.sleep(600)
print(os.getpid(), file=open("pid", "w"), flush=True)
time.sleep(600)"""
    step.run(python(loader))
    pid_in(node.folder / "pid")
    assert not step.out_of_memory()
    assert len(step.pids()) == 6


@pytest.mark.parametrize("frozen", [False, True])
def test_purge_finds_what_a_dead_shepherd_left_even_after_a_restart(node, frozen):
    job = node.job()
    steps = [node.step(job, BATCH_STEP), node.step(job, 0), node.step(node.job(2), 0)]
    daemons = []
    for index, step in enumerate(steps):
        step.run(ESCAPE.format(index))
        daemons.append(pid_in(node.folder / f"pid{index}"))
        if frozen:
            step.freeze()
        step.die()
    node.plugin.prepare()
    successor = node.kind(node.site)
    eventually(lambda: successor.purge(job, 0))
    assert list(map(is_alive, daemons)) == [True, False, True]
    eventually(lambda: successor.purge(job))
    assert list(map(is_alive, daemons)) == [False, False, True]


def test_the_same_job_on_two_nodes_of_one_host_is_kept_apart(node, make_node):
    neighbour = make_node(node.kind, "n2")
    here, there = node.step(node.job()), neighbour.step(neighbour.job())
    tasks = [here.run("exec sleep 600"), there.run("exec sleep 600")]
    here.die()
    eventually(lambda: node.plugin.purge(node.job()))
    eventually(lambda: list(map(is_alive, tasks)) == [False, True])
