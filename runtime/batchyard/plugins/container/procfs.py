"""Processes as /proc shows them: who descends from whom, what they hold, and signals that cannot stray.

Any process may end at any moment, so one that is gone reads as nothing and is never an error.
"""

import errno
import os
import signal
from collections.abc import Callable, Iterable, Iterator

from batchyard.model.record import Record

PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")
TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
PF_FORKNOEXEC = 0x40
GONE = (errno.ENOENT, errno.ESRCH, errno.ENODEV)
MAX_SWEEPS = 200
LISTS_CHILDREN = os.path.exists("/proc/thread-self/children")


class Status(Record, frozen=True):
    """One process's line in /proc/PID/stat. Times and faults include the children that it has reaped."""

    pid: int
    parent: int
    state: str
    threads: int
    started: int
    """In ticks since boot. With `pid`, it names one process for good."""
    user_seconds: float
    system_seconds: float
    major_faults: int
    virtual: int
    resident: int
    """Bytes, as is `virtual`."""
    only_forked: bool = False
    """It has not called exec."""

    @property
    def alive(self) -> bool:
        # A process whose first thread has left shows as a zombie while its other threads run.
        return self.state not in "ZX" or self.threads > 1


def read(path: str, folder: int | None = None) -> bytes:
    """A whole file, at a fifth of the cost of `open`."""
    descriptor = os.open(path, os.O_RDONLY, dir_fd=folder)
    try:
        return b"".join(iter(lambda: os.read(descriptor, 16384), b""))
    finally:
        os.close(descriptor)


def peek(path: str, folder: int | None = None) -> bytes:
    """As `read`, but empty if the file's subject is gone or hidden."""
    try:
        return read(path, folder)
    except OSError as error:
        if error.errno in GONE or isinstance(error, PermissionError):
            return b""
        raise


def counters(text: bytes, *names: bytes) -> dict[bytes, int]:
    """The numbers that follow `names` in a file of `name value` or `name: value` lines."""
    lines = (line.split() for line in text.splitlines() if line.startswith(names))
    return {name: int(line[1]) for line in lines if (name := line[0].rstrip(b":")) in names}


def status(pid: int) -> Status | None:
    return _parse_status(pid, peek(f"/proc/{pid}/stat"))


def _parse_status(pid: int, line: bytes) -> Status | None:
    fields = line.rpartition(b")")[2].split()  # the name before this may hold anything
    if not fields:
        return None
    return Status(
        pid=pid,
        parent=int(fields[1]),
        state=fields[0].decode(),
        threads=int(fields[17]),
        started=int(fields[19]),
        user_seconds=(int(fields[11]) + int(fields[13])) / TICKS_PER_SECOND,
        system_seconds=(int(fields[12]) + int(fields[14])) / TICKS_PER_SECOND,
        major_faults=int(fields[9]) + int(fields[10]),
        virtual=int(fields[20]),
        resident=int(fields[21]) * PAGE_SIZE,
        only_forked=bool(int(fields[6]) & PF_FORKNOEXEC),
    )


def all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def _threads(pid: int) -> list[str]:
    try:
        return [f"/proc/{pid}/task/{thread}" for thread in os.listdir(f"/proc/{pid}/task")]
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return []


def blocked_threads(pid: int) -> int:
    """How many are in an uninterruptible wait, as the caller of vfork is."""
    threads = (_parse_status(pid, peek(f"{thread}/stat")) for thread in _threads(pid))
    return sum(thread.state == "D" for thread in threads if thread)


def _listed_children(pid: int) -> list[int]:
    return [int(child) for thread in _threads(pid) for child in peek(f"{thread}/children").split()]


def _children_finder() -> Callable[[int], list[int]]:
    if LISTS_CHILDREN:
        return _listed_children
    by_parent: dict[int, list[int]] = {}
    for process in filter(None, map(status, all_pids())):
        by_parent.setdefault(process.parent, []).append(process.pid)
    return lambda pid: by_parent.get(pid, [])


def walk(roots: Iterable[int]) -> Iterator[Status]:
    """All beneath `roots`, zombies too: parents before their children, and the youngest sibling first.

    A process's children are looked up only after it has been yielded, so it can be stopped first.
    """
    children_of = _children_finder()
    known = set(roots)
    pending = [child for root in known for child in children_of(root)]
    while pending:
        pid = pending.pop()
        process = None if pid in known else status(pid)
        if process and process.parent in known:  # or else the pid has passed to a stranger
            known.add(pid)
            yield process
            if process.alive:
                pending += children_of(pid)


def descendants(root: int) -> list[Status]:
    """The living processes beneath `root`, parents before their children."""
    return [process for process in walk([root]) if process.alive]


def send(process: Status, number: int) -> None:
    """Signals this very process, and never a later one with its pid."""
    try:
        handle = os.open(f"/proc/{process.pid}", os.O_RDONLY | os.O_DIRECTORY)
    except (FileNotFoundError, ProcessLookupError):
        return
    try:
        current = _parse_status(process.pid, peek("stat", handle))
        if current and current.started == process.started:
            _send_through(handle, process.pid, number)
    except (ProcessLookupError, PermissionError):
        pass  # one that may not be signalled stays in its step, and is reported as unkillable
    finally:
        os.close(handle)


def _send_through(handle: int, pid: int, number: int) -> None:
    try:
        signal.pidfd_send_signal(handle, number)
    except (OSError, AttributeError) as error:
        # Kernels before 5.1, some sandboxes and some builds of Python lack the call.
        if isinstance(error, OSError) and error.errno not in (errno.ENOSYS, errno.EPERM):
            raise
        os.kill(pid, number)


def kill_descendants(subreaper: int) -> None:
    """Sweeps until nothing is new. A killed process cannot finish a fork, but a zombie may have done so."""
    seen: set[tuple[int, int]] = set()
    for _ in range(MAX_SWEEPS):
        before = len(seen)
        for process in walk([subreaper]):
            if (process.pid, process.started) not in seen:
                seen.add((process.pid, process.started))
                send(process, signal.SIGKILL)
        if len(seen) == before:
            return


def _memory_sizes(pid: int, file: str, *names: bytes) -> dict[bytes, int]:
    if sizes := counters(peek(f"/proc/{pid}/{file}"), *names):
        return sizes
    # Once the first thread has left, only the others show the memory.
    return next((counters(peek(f"{thread}/{file}"), *names) for thread in _threads(pid)[1:]), {})


def memory_ceiling(pid: int) -> int:
    """A cheap upper bound on `memory_share`: it counts shared pages in full."""
    return sum(_memory_sizes(pid, "status", b"RssAnon", b"RssShmem", b"VmSwap").values()) * 1024


def memory_share(pid: int) -> int:
    """The bytes that the kernel could not simply drop, with each shared page split among its users.

    This walks the process's page tables, which takes milliseconds for each GiB.
    """
    sizes = _memory_sizes(pid, "smaps_rollup", b"Pss", b"Pss_File", b"SwapPss")
    if not sizes:
        return memory_ceiling(pid)
    return (sizes[b"Pss"] - sizes.get(b"Pss_File", 0) + sizes.get(b"SwapPss", 0)) * 1024
