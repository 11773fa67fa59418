"""A step's cgroups, as its shepherd uses them."""

import os
import signal
import time
from contextlib import suppress

from batchyard.plugins.container import procfs
from batchyard.plugins.container.cgroup import cgroupfs
from batchyard.plugins.container.cgroup.tree import Tree
from batchyard.plugins.container.entrance import Entrance, pass_through
from batchyard.plugins.container.interface import ContainerSpec

FREEZE_WAIT_SECONDS = 0.1


def freeze(tree: Tree, group: str) -> None:
    """A process that is stuck in the kernel is not waited for long; it freezes on its way out."""
    tree.set_frozen(group, True)
    deadline = time.monotonic() + FREEZE_WAIT_SECONDS
    while not tree.is_frozen(group) and time.monotonic() < deadline:
        time.sleep(0.001)


def kill(tree: Tree, group: str) -> None:
    if not tree.kill_at_once(group):
        freeze(tree, group)  # so that none forks between the listing and the signal
        cgroupfs.signal_all(group, signal.SIGKILL)
        for part in cgroupfs.subtree(group):  # under v1, a frozen process cannot die
            tree.set_frozen(part, False)


class CgroupStep:
    def __init__(self, tree: Tree, container: ContainerSpec, step: int, memory: int) -> None:
        self._tree = tree
        self._container = container
        self._step = step
        self._group = tree.step_group(container, step)
        self._placement = tree.make_step(container, step, memory)
        self._holds = [cgroupfs.hold(root) for root in self._placement.roots]
        self._out_of_memory = False
        self.hides_devices = bool(tree.denied_devices(container))
        writes = [(door, b"0") for door in self._placement.doors]
        # There may be no cpuset, and the service's own affinity would narrow one.
        self.entrance: Entrance = (
            writes + [("/proc/self/oom_score_adj", b"0")] * tree.shielded,
            container.cpus,
        )

    def enter(self) -> None:
        pass_through(self.entrance)

    def adopt(self, pid: int) -> None:
        # First to the shepherd's own groups. Under v1, systemd moves back whatever is still in its session.
        for group in set(cgroupfs.own_cgroups().values()):
            with suppress(OSError):  # a hierarchy may be read-only
                cgroupfs.write(group, "cgroup.procs", pid)
        for door in self._placement.doors:
            cgroupfs.write(*os.path.split(door), pid)
        if self._container.cpus:
            os.sched_setaffinity(pid, self._container.cpus)

    def pids(self) -> list[int]:
        return cgroupfs.pids(self._group)

    def signal(self, number: int) -> None:
        cgroupfs.signal_all(self._group, number)

    def kill(self) -> None:
        kill(self._tree, self._group)
        procfs.kill_descendants(os.getpid())  # a task yet to enter, or one that `su` has taken elsewhere

    def freeze(self) -> None:
        freeze(self._tree, self._group)

    def thaw(self) -> None:
        self._tree.set_frozen(self._group, False)

    def out_of_memory(self) -> bool:
        kills = procfs.peek(self._placement.events).partition(b"oom_kill ")[2]
        self._out_of_memory |= kills[:1] not in (b"", b"0")
        return self._out_of_memory

    def close(self) -> None:
        self._tree.remove_step(self._container, self._step)  # what the kernel still holds is left for purge
        while self._holds:
            os.close(self._holds.pop())
