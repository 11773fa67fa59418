"""Memory limits without the kernel's help.

Each look first takes a cheap upper bound, and shares it with the job's other steps in a file. Only past a
limit are shared pages split among their users, which is slow but spares a program that forks workers.
"""

import os
import signal
import struct
import time
from collections.abc import Callable
from contextlib import suppress

from batchyard.plugins.container import procfs
from batchyard.plugins.container.job_files import JobFiles

NOTE = struct.Struct("qqq")
"""A step's file: its shepherd's pid and start time, and the bound."""
SECOND_LOOK_SECONDS = 0.01
MAX_CPU_SHARE = 0.1

Shares = dict[procfs.Status, int]
Members = Callable[[int, int], list[procfs.Status]]
"""A step's processes, from its number and its shepherd's pid."""


def _confirmed(shares: Shares) -> Shares:
    """Only what is there at a second look, since shares shift while they are read.

    Between vfork and exec a child shows all of its parent's memory as its own, so for each blocked thread
    the youngest child that may be in that state is left out.
    """
    blocked = {pid: procfs.blocked_threads(pid) for pid in {p.parent for p in shares if p.only_forked}}
    confirmed = {}
    for process in sorted(shares, key=lambda p: (p.started, p.pid), reverse=True):
        if process.only_forked and blocked[process.parent]:
            blocked[process.parent] -= 1
        else:
            confirmed[process] = min(shares[process], procfs.memory_share(process.pid))
    return confirmed


class MemoryWatch:
    """Lives in a step's shepherd. Limits are in bytes, and 0 is none."""

    def __init__(self, files: JobFiles, step: int, step_limit: int, job_limit: int, members: Members) -> None:
        self._members = members
        self._files = files
        self._step = step
        self._step_limit = step_limit or float("inf")
        self._job_limit = job_limit or float("inf")
        self._note = files.open_step(step)
        self._published = 0
        self._rest_until = 0.0
        self._killed = False

    def enforce(self) -> bool:
        """Past a limit it kills the largest process, as the kernel would. Whether it ever has."""
        if time.monotonic() >= self._rest_until:
            began = time.process_time()
            if victim := self._victim():
                procfs.send(victim, signal.SIGKILL)
                self._killed = True
            else:
                self._rest_until = time.monotonic() + (time.process_time() - began) / MAX_CPU_SHARE
        return self._killed

    def close(self) -> None:
        os.close(self._note)
        self._files.remove_step(self._step)

    def _victim(self) -> procfs.Status | None:
        processes = self._members(self._step, os.getpid())
        bound = sum(procfs.memory_ceiling(process.pid) for process in processes)
        self._publish(bound)
        rivals = self._rivals(bound) if bound else []
        if bound <= self._step_limit and not rivals:
            return None
        steps = [{p: procfs.memory_share(p.pid) for p in step} for step in (processes, *rivals)]
        if not self._at_fault(steps):
            return None
        time.sleep(SECOND_LOOK_SECONDS)
        steps = [_confirmed(step) for step in steps]
        return max(steps[0], key=steps[0].__getitem__) if self._at_fault(steps) else None

    def _at_fault(self, steps: list[Shares]) -> bool:
        """Whether the first is over its own limit, or is the largest in a job that is over."""
        totals = [sum(step.values()) for step in steps]
        return totals[0] > self._step_limit or (sum(totals) > self._job_limit and totals[0] == max(totals))

    def _publish(self, bound: int) -> None:
        if bound != self._published and (shepherd := procfs.status(os.getpid())):
            with suppress(OSError):  # a full disk must not end the step
                os.pwrite(self._note, NOTE.pack(shepherd.pid, shepherd.started, bound), 0)
                self._published = bound

    def _rivals(self, bound: int) -> list[list[procfs.Status]]:
        """The other steps' processes, if the job may be over its limit and this step the largest."""
        steps = self._files.steps()
        if bound * len(steps) <= self._job_limit:
            return []
        texts = {step: procfs.peek(self._files.of_step(step)) for step in steps if step != self._step}
        notes = {step: NOTE.unpack(text) for step, text in texts.items() if len(text) == NOTE.size}
        if bound + sum(other for _, _, other in notes.values()) <= self._job_limit:
            return []
        return [
            self._members(step, pid)
            for step, (pid, started, _) in notes.items()
            if (shepherd := procfs.status(pid)) and shepherd.started == started
        ]
