"""Finds processes by a mark that survives fork, exec, setsid and a cleared environment.

The mark is the soft value of RLIMIT_LOCKS, a limit that Linux keeps but does not enforce.
"""

import resource

from batchyard.plugins.container import procfs

RLIMIT_LOCKS = 10


def put_mark(pid: int, mark: int) -> None:
    """Raises ValueError under a finite hard limit."""
    resource.prlimit(pid, RLIMIT_LOCKS, (mark, resource.prlimit(pid, RLIMIT_LOCKS)[1]))


def _mark_of(pid: int) -> int:
    value = procfs.peek(f"/proc/{pid}/limits").partition(b"Max file locks")[2].split(None, 1)
    return int(value[0]) if value and value[0].isdigit() else 0


def bearers(marks: range) -> list[procfs.Status]:
    """The living ones, and their descendants, which may have changed their mark."""
    candidates = (procfs.status(pid) for pid in procfs.all_pids() if _mark_of(pid) in marks)
    marked = [process for process in candidates if process and _mark_of(process.pid) in marks]
    return [p for p in (*marked, *procfs.walk(process.pid for process in marked)) if p.alive]
