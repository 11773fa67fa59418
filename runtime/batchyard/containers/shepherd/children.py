"""Forking and reaping, and the means by which a child says why it could not start."""

import ctypes
import mmap
import os
import resource
import signal
from collections.abc import Callable

from batchyard.containers.shepherd.bare import COMPLAINT_BYTES, as_complaint

_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None, use_errno=True).prctl

Exit = tuple[int, int, resource.struct_rusage]


def become_subreaper() -> None:
    if _prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0))):
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def reap() -> tuple[list[Exit], bool]:
    """The children that have exited, and whether any remain. A subreaper with none has no descendant."""
    exits = []
    try:
        while (child := os.wait4(-1, os.WNOHANG))[0]:
            exits.append(child)
    except ChildProcessError:
        return exits, False
    return exits, True


class Complaint:
    """A page shared with forked children until they exec. Unlike a pipe, it costs nothing when unused."""

    def __init__(self, file: int = -1) -> None:
        """`file` holds the page, for those who are not forked from this process."""
        if file >= 0:
            os.ftruncate(file, COMPLAINT_BYTES)
        self._page = mmap.mmap(file, COMPLAINT_BYTES)

    def make(self, text: str) -> None:
        self._page[:] = as_complaint(text)

    def take(self) -> str:
        if not self._page[0]:
            return ""
        text = self._page[:].partition(b"\0")[0].decode(errors="replace")
        self._page[0] = 0
        return text


def ignore_signals() -> None:
    """For a helper, which a signal to the whole step may reach too."""
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())


def close_all_but(*descriptors: int) -> None:
    """For a helper, which must not hold the shepherd's files. The standard streams stay."""
    kept = sorted([2, *descriptors, os.sysconf("SC_OPEN_MAX")])
    for low, high in zip(kept, kept[1:], strict=False):  # noqa: RUF007
        os.closerange(low + 1, high)


def fork(complaint: Complaint, work: Callable[[], None]) -> int:
    """Runs `work` in a child, which never comes back."""
    pid = os.fork()
    if pid:
        return pid
    try:
        work()
        os._exit(0)
    except BaseException as error:
        complaint.make(str(error) or repr(error))
    finally:
        os._exit(1)
