"""What each task has used so far, with all that descends from it."""

import os
import resource
from contextlib import suppress

import msgspec

from batchyard.containers.shepherd.children import Exit
from batchyard.plugins.container import procfs


class Reading(msgspec.Struct, gc=False):
    """In the order of a journal's values."""

    cpu_seconds: float = 0.0
    resident: int = 0
    virtual: int = 0
    major_faults: int = 0
    read: int = 0
    written: int = 0

    def count(self, cpu_seconds: float, major_faults: int, read: int, written: int) -> None:
        self.cpu_seconds += cpu_seconds
        self.major_faults += major_faults
        self.read += read
        self.written += written

    def keep_up_with(self, earlier: "Reading") -> None:
        """A child that is reaped while the tree is being read is missed once."""
        for name in ("cpu_seconds", "major_faults", "read", "written"):
            setattr(self, name, max(getattr(self, name), getattr(earlier, name)))


def _moved(pid: int | str) -> tuple[int, int, int]:
    """Bytes read and written, and the bytes that asking took."""
    text = procfs.peek(f"/proc/{pid}/io")
    words = text.split(None, 4)
    return (int(words[1]), int(words[3]), len(text)) if words else (0, 0, 0)


class TaskUse:
    """`tasks` and `helpers` are the flock's own, and so always current."""

    def __init__(self, first_rank: int, tasks: dict[int, int], helpers: set[int]) -> None:
        self._first = first_rank
        self._tasks = tasks
        self._helpers = helpers
        self._ranks: dict[int, int] = {}
        self._reaped: dict[int, Reading] = {}
        self._own_size = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss + 1024
        self.latest: dict[int, Reading] = {}

    def _rank(self, pid: int, parent: int = 0) -> int:
        """An orphan that was never seen with its parent is known by its process group, which is a task's."""
        for known in (self._tasks, self._ranks):
            if (rank := known.get(pid, known.get(parent))) is not None:
                return rank
        with suppress(OSError):
            group = os.getpgid(pid)
            return self._tasks.get(group, self._ranks.get(group, self._first))
        return self._first

    def sample(self) -> list[int]:
        """Updates `latest`, and returns the ranks that have a process."""
        readings, seen = dict[int, Reading](), dict[int, int]()
        for process in procfs.walk([os.getpid()]):
            if process.pid in self._helpers:
                continue
            rank = seen[process.pid] = self._ranks[process.pid] = self._rank(process.pid, process.parent)
            if rank not in readings:
                readings[rank] = msgspec.structs.replace(self._reaped.get(rank) or Reading())
            reading = readings[rank]
            read, written, _ = _moved(process.pid)
            reading.count(process.user_seconds + process.system_seconds, process.major_faults, read, written)
            reading.resident += process.resident
            reading.virtual += process.virtual
        self._ranks = seen
        for rank, reading in readings.items():
            earlier = self.latest.get(rank, reading)
            reading.keep_up_with(earlier)
            if not reading.virtual:  # it is exiting
                reading.resident, reading.virtual = earlier.resident, earlier.virtual
        self.latest |= readings
        return list(readings)

    def reap(self) -> tuple[list[Exit], bool, set[int]]:
        """As `children.reap`, and also the ranks that have ended, whose `latest` is then exact.

        A child's I/O is added to its reaper's, which is the only place to find it afterwards.
        """
        exits, ended, running = [], set(), set(self._tasks.values())
        try:
            while child := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                pid, rank, before = child.si_pid, self._rank(child.si_pid), _moved("self")
                exits.append(os.wait4(pid, 0))
                if pid in self._helpers:
                    continue
                after, used = _moved("self"), exits[-1][2]
                reaped = self._reaped.setdefault(rank, Reading())
                moved = after[0] - before[0] - before[2], after[1] - before[1]
                reaped.count(used.ru_utime + used.ru_stime, used.ru_majflt, *moved)
                if pid in self._tasks or rank not in running:
                    ended.add(rank)
                    # A child's ru_maxrss includes its time as a copy of this process.
                    peak = used.ru_maxrss * 1024 if used.ru_maxrss > self._own_size else 0
                    self.latest.setdefault(rank, Reading(resident=peak))
        except ChildProcessError:
            remain = False
        else:
            remain = True
        for rank in ended:
            self.latest[rank].keep_up_with(self._reaped[rank])
        return exits, remain, ended
