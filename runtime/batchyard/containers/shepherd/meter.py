"""What a step's tasks use. CPU time is exact, from wait4; sizes are the highest of it and of samples."""

import os
import resource

import msgspec

from batchyard.model.step import Usage
from batchyard.plugins.container import procfs

_BLOCK_BYTES = 512
_FORK_SLACK = 1 << 20


class Peaks(msgspec.Struct, gc=False):
    rss: int = 0
    virtual: int = 0
    read: int = 0
    written: int = 0
    major_faults: int = 0

    def raise_to(self, other: "Peaks") -> None:
        for name in self.__struct_fields__:
            setattr(self, name, max(getattr(self, name), getattr(other, name)))


class Meter:
    """A process that has left its task's tree counts for the first task."""

    def __init__(self, node: str, ranks: tuple[int, ...]) -> None:
        self._node = node
        self._first = ranks[0]
        self._peaks = {rank: Peaks() for rank in ranks}
        self._user_seconds = self._system_seconds = 0.0
        # A child's ru_maxrss includes its time as a copy of this process, so only a larger one is its own.
        self._own_size = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 + _FORK_SLACK

    def reaped(self, rank: int | None, used: resource.struct_rusage) -> None:
        self._user_seconds += used.ru_utime
        self._system_seconds += used.ru_stime
        rss = used.ru_maxrss * 1024 if used.ru_maxrss * 1024 > self._own_size else 0
        read, written = used.ru_inblock * _BLOCK_BYTES, used.ru_oublock * _BLOCK_BYTES
        self._peaks[self._first if rank is None else rank].raise_to(
            Peaks(rss, 0, read, written, used.ru_majflt)
        )

    def processes(self) -> list[procfs.Status]:
        return procfs.descendants(os.getpid())

    def sample(self, tasks: dict[int, int], helpers: set[int]) -> list[procfs.Status]:
        """`tasks` gives each task's rank by pid. Returns the step's living processes."""
        ranks, totals, living = dict(tasks), dict[int, Peaks](), []
        for process in self.processes():
            if process.pid in helpers:
                continue
            living.append(process)
            rank = ranks.setdefault(process.pid, ranks.get(process.parent, self._first))
            total = totals.setdefault(rank, Peaks())
            moved = procfs.counters(procfs.peek(f"/proc/{process.pid}/io"), b"rchar", b"wchar")
            total.rss += process.resident
            total.virtual += process.virtual
            total.read += moved.get(b"rchar", 0)
            total.written += moved.get(b"wchar", 0)
            total.major_faults += process.major_faults
        for rank, total in totals.items():
            self._peaks[rank].raise_to(total)
        return living

    def usage(self, living: list[procfs.Status]) -> Usage:
        largest = max(self._peaks, key=lambda rank: self._peaks[rank].rss)
        rss, virtual, read, written, faults = zip(
            *map(msgspec.structs.astuple, self._peaks.values()), strict=True
        )
        return Usage(
            tasks=len(rss),
            user_seconds=self._user_seconds + sum(process.user_seconds for process in living),
            system_seconds=self._system_seconds + sum(process.system_seconds for process in living),
            max_rss=max(rss),
            max_rss_node=self._node,
            max_rss_task=largest,
            total_rss=sum(rss),
            max_virtual=max(virtual),
            total_virtual=sum(virtual),
            max_read=max(read),
            total_read=sum(read),
            max_written=max(written),
            total_written=sum(written),
            max_major_faults=max(faults),
            total_major_faults=sum(faults),
        )
