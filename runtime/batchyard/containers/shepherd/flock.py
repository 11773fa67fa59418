"""A step's processes: signals, suspension, the lease's freeze, the memory limit and sampling."""

import os
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from batchyard.containers.protocol import Pause, Renewed, Stop
from batchyard.containers.shepherd.meter import Meter
from batchyard.containers.shepherd.run import Host
from batchyard.containers.toolkit import Toolkit
from batchyard.plugins.container import procfs
from batchyard.plugins.container.interface import StepContainer

_FIRST_CHECK_SECONDS = 0.1
_CHECK_SECONDS = 0.25
_SAMPLE_SECONDS = 2


class Flock:
    def __init__(
        self,
        host: Host,
        tools: Toolkit,
        meter: Meter,
        spared: Callable[[Iterable[int], int], set[int]] | None,
    ) -> None:
        """`spared` names the processes that a signal to the whole step passes over."""
        self._spared = spared
        self._host = host
        self._tools = tools
        self._meter = meter
        self._began = time.monotonic()
        self._held_signals: list[tuple[int, bool]] = []
        self.container: StepContainer | None = None
        self.tasks: dict[int, int] = {}
        """The rank of each living task, by pid."""
        self.helpers: set[int] = set()
        """Children that work for the step, and are no part of it."""
        self.frozen = False
        """For lack of a lease."""
        self._suspended = False
        self.out_of_memory = False
        self._check_lease()

    @property
    def halted(self) -> bool:
        return self.frozen or self._suspended

    def watch(self, container: StepContainer) -> None:
        self.container = container
        self._host.loop.later(_FIRST_CHECK_SECONDS, self._check)
        self._host.loop.later(_FIRST_CHECK_SECONDS, self._sample)

    def close(self) -> None:
        self._host.loop.cancel(self._check, self._sample, self._check_lease)
        container, self.container = self.container, None
        if container:
            self._tools.call(container.close)

    def signal(self, number: int, tasks_only: bool = False) -> None:
        if self.halted:  # SIGCONT must not undo the freeze
            self._held_signals.append((number, tasks_only))
        elif (
            self.container
            and self._spared
            and not tasks_only
            and (spared := self._spared(self.tasks, number))
        ):
            self._signal_each((self.tasks.keys() | self.container.pids()) - spared, number)
        elif self.container:
            # A task that was forked a moment ago may not have entered the container yet.
            self._signal_each(self.tasks.keys() - (() if tasks_only else self.container.pids()), number)
            if not tasks_only:
                self._tools.call(self.container.signal, number)

    def kill(self) -> None:
        self._signal_each(self.tasks.keys() | self.helpers, signal.SIGKILL)
        if self.container:
            self._tools.call(self.container.kill)

    def any_handles(self, number: int) -> bool:
        """Whether some process catches or blocks the signal, and so may be acting on it."""
        living = {process.pid for process in procfs.descendants(os.getpid())} - self.helpers
        lines = (line for pid in living for line in procfs.peek(f"/proc/{pid}/status").splitlines())
        masks = (int(line.split()[1], 16) for line in lines if line.startswith((b"SigCgt:", b"SigBlk:")))
        return any(mask >> (number - 1) & 1 for mask in masks)

    def check_memory(self) -> bool:
        if self.container and self.container.out_of_memory():
            self.out_of_memory = True
        return self.out_of_memory

    def sample(self) -> list[procfs.Status]:
        return self._meter.sample(self.tasks, self.helpers | {self._host.starter.pid})

    def obey(self, order: Pause | Renewed, stop: Stop | None) -> None:
        """A step that has been told to stop is no longer suspended, and a stale one is never thawed."""
        if isinstance(order, Pause):
            if not stop:
                self.suspend(order.suspended)
        elif self.frozen and not (stop and stop.stale) and time.monotonic() < self._host.spool.lease():
            self.frozen = False
            self._follow()
            self._check_lease()

    def suspend(self, suspended: bool) -> None:
        if suspended != self._suspended:
            self._suspended = suspended
            self._follow()

    def _follow(self) -> None:
        if self.container:
            self._tools.call(self.container.freeze if self.halted else self.container.thaw)
        held, self._held_signals = self._held_signals, []
        for number, tasks_only in held:
            self.signal(number, tasks_only)

    @staticmethod
    def _signal_each(children: set[int], number: int) -> None:
        for pid in children:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)

    def _check_lease(self) -> None:
        now = time.monotonic()  # read first, so that the service knows of any expiry that is seen here
        left = self._host.spool.lease() - now
        if left > 0:
            # A new manifest may shorten the lease.
            self._host.loop.later(min(left, 1), self._check_lease)
            return
        self.frozen = True
        self._follow()

    def _check(self) -> None:
        self.check_memory()
        self._host.loop.later(_CHECK_SECONDS, self._check)

    def _sample(self) -> None:
        self.sample()
        age = time.monotonic() - self._began
        self._host.loop.later(min(age / 2, _SAMPLE_SECONDS), self._sample)
