"""The `process` plugin's own hazards, and the reading of /proc."""

import os
import shutil
import signal
import subprocess
import sys

import msgspec
import pytest

from batchyard.model.step import BATCH_STEP
from batchyard.plugins.container import procfs
from batchyard.plugins.container.process import Process
from tests.harness import eventually, is_alive
from tests.plugins.container.shepherd import python


@pytest.fixture
def node(make_node):
    return make_node(Process)


def state(pid):
    return procfs.status(pid).state


@pytest.mark.parametrize("lists_children", sorted({procfs.LISTS_CHILDREN, False}))
def test_descendants_are_found_under_any_thread_and_any_name(node, monkeypatch, lists_children):
    monkeypatch.setattr(procfs, "LISTS_CHILDREN", lists_children)
    shutil.copy("/bin/bash", node.folder / "a) Z 1\n(")
    code = """
import subprocess, threading
threading.Thread(target=subprocess.run, args=[["./a) Z 1\\n(", "-c", "sleep 600; :"]]).start()"""
    step = node.step(node.job())
    task = step.run(python(code))
    eventually(lambda: len(step.pids()) == 3)
    assert [process.parent for process in procfs.descendants(step.pid)] == [step.pid, task, step.pids()[1]]


def test_a_process_whose_first_thread_has_left_is_still_counted_and_killed(node):
    code = """
import ctypes, threading, time
data = b"x" * (60 << 20)
threading.Thread(target=time.sleep, args=[600]).start()
ctypes.CDLL(None).pthread_exit(0)"""
    step = node.step(node.job(memory=30))
    task = step.run(python(code))
    eventually(lambda: state(task) == "Z")
    assert step.pids() == [task]
    assert step.out_of_memory()
    step.finish()


def test_a_signal_does_not_reach_a_later_owner_of_the_pid():
    with subprocess.Popen(["sleep", "600"]) as stranger:
        present = procfs.status(stranger.pid)
        procfs.send(msgspec.structs.replace(present, started=present.started - 1), signal.SIGKILL)
        procfs.send(present, signal.SIGTERM)
        assert stranger.wait() == -signal.SIGTERM
    procfs.send(present, signal.SIGKILL)
    assert procfs.status(stranger.pid) is None


def test_thawing_leaves_alone_what_the_user_had_stopped(node):
    step = node.step(node.job())
    stopped, running = step.run("exec sleep 600"), step.run("exec sleep 600")
    os.kill(stopped, signal.SIGSTOP)
    eventually(lambda: state(stopped) == "T")
    step.freeze()
    eventually(lambda: state(running) == "T")
    step.thaw()
    assert (state(stopped), state(running) == "T") == ("T", False)


def test_mapped_files_do_not_count_against_the_limit(node):
    code = """
import mmap, os, time
with open("data", "w+b") as file:
    file.write(bytes(40 << 20))
    file.flush()
    mapped = mmap.mmap(file.fileno(), 0)
mapped.find(b"x")
os.mkdir("ready")
time.sleep(600)"""
    step = node.step(node.job(memory=30))
    task = step.run(python(code))
    eventually((node.folder / "ready").exists)
    assert procfs.status(task).resident > 30 << 20
    on_tmpfs = subprocess.check_output(["stat", "-fc%T", node.folder], text=True).strip() == "tmpfs"
    if on_tmpfs:  # where a file is memory
        eventually(step.out_of_memory)
    else:
        assert not step.out_of_memory()


def test_a_large_program_that_keeps_spawning_is_not_counted_twice(node):
    code = """
import os
data = b"x" * (60 << 20)
for _ in range(100):
    os.waitpid(os.posix_spawn("/bin/true", ["true"], {}), 0)"""
    step = node.step(node.job(memory=100))
    step.run(python(code))
    eventually(lambda: step.out_of_memory() or step.is_empty(), interval=0)
    assert not step.out_of_memory()


def test_a_child_that_is_slow_to_exec_is_not_charged_with_its_parents_memory(node):
    code = """
import os
data = b"x" * (60 << 20)
os.mkfifo("never")
os.posix_spawn("/bin/true", ["true"], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, "never", 0, 0)])"""
    step = node.step(node.job(memory=100))
    task = step.run(python(code))
    eventually(lambda: len(step.pids()) == 2 and state(task) == "D")
    assert not step.out_of_memory()


def test_purge_takes_a_child_that_has_shed_its_mark(node):
    job = node.job()
    step = node.step(job)
    step.run("(ulimit -Sx 100; echo >shed; exec sleep 600); :")
    eventually((node.folder / "shed").exists)
    tasks = step.pids()
    step.die()
    eventually(lambda: node.plugin.purge(job))
    eventually(lambda: not any(map(is_alive, tasks)))


def test_a_deleted_job_leaves_no_file(node):
    job = node.job()
    node.step(job, BATCH_STEP).die()
    node.step(job, 0).finish()
    node.plugin.delete(job)
    assert os.listdir(node.site.folder) == []


def test_shepherds_are_spared_heavy_imports():
    code = """
import sys, batchyard.plugins.container.interface
before = set(sys.modules)
import batchyard.plugins.container.cgroup, batchyard.plugins.container.process
print(*set(sys.modules) - before)"""
    added = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "batchyard.plugins.container.procfs" in added
    assert not {"ctypes", "logging", "pathlib", "psutil", "random", "subprocess", "threading"} & set(added)
