"""Pid files that stay true: beside each is the process's birth, so that a recycled pid is never signalled."""

import ctypes
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from batchyard.transport.files import replace_file

SUPERVISOR = "supervisor"
DISPATCHER = "dispatcher"
GATEWAY = "gateway"
ROLLUP = "rollup"
PROFILES = "profiles"
SERVICES = (SUPERVISOR, DISPATCHER, GATEWAY, ROLLUP, PROFILES)
"""Every component that is not a node."""
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_STOP_SECONDS = 15


class PidFile:
    def __init__(self, run: Path, name: str) -> None:
        self.name = name
        self._pid = run / f"{name}.pid"
        self._birth = run / f"{name}.birth"

    @classmethod
    def all_in(cls, run: Path) -> list["PidFile"]:
        return [cls(run, path.stem) for path in sorted(run.glob("*.birth"))]

    def claim(self) -> None:
        """Records the calling process."""
        replace_file(self._birth, f"{os.getpid()} {_birth_of(os.getpid())}".encode())
        replace_file(self._pid, f"{os.getpid()}\n".encode())

    def live_pid(self) -> int | None:
        with suppress(OSError, ValueError):
            pid, birth = self._birth.read_text().split()
            if _birth_of(int(pid)) == birth:
                return int(pid)
        return None

    def signal(self, number: int) -> None:
        if pid := self.live_pid():
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    def vacate(self) -> None:
        """The process has died, but the component is still wanted."""
        self._pid.unlink(missing_ok=True)

    def remove(self) -> None:
        self.vacate()
        self._birth.unlink(missing_ok=True)


def _birth_of(pid: int) -> str | None:
    """The boot and the clock tick at which it started. None once it has exited."""
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    exited = fields[0] == b"Z" and fields[17] == b"1"  # its other threads may outlast the first
    return None if exited else f"{boot}/{fields[19].decode()}"


def stop(processes: Iterable[PidFile]) -> None:
    """Asks them all to end, paused or not, and insists after a while."""
    stopping = list(processes)
    for request in (signal.SIGTERM, signal.SIGKILL):
        for process in stopping:
            process.signal(request)
            process.signal(signal.SIGCONT)
        if wait_until(lambda: not any(map(PidFile.live_pid, stopping)), _STOP_SECONDS):
            return


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


def module_command(module: str, *arguments: object) -> list[str]:
    """-P keeps the current directory off the import path."""
    return [sys.executable, "-P", "-m", f"batchyard.{module}", *map(str, arguments)]


def adopt_orphans() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def end_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGTERM), 0, 0, 0)
