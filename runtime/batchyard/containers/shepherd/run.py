"""What running a step and running a hook have in common: nothing is left behind."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Protocol

from batchyard.containers.protocol import Ended, FromShepherd, Launch, ToShepherd
from batchyard.containers.shepherd import children
from batchyard.containers.shepherd.loop import Loop
from batchyard.containers.shepherd.starter import Starter
from batchyard.containers.spool import Spool
from batchyard.transport.orders import NodeFault, TaskFailed

UNKILLABLE = "Kill task failed: job {} outlived SIGKILL"


class Host(Protocol):
    spool: Spool
    loop: Loop
    complaint: children.Complaint
    starter: Starter

    def send(self, message: FromShepherd) -> None: ...


class Run(ABC):
    def __init__(self, host: Host, launch: Launch) -> None:
        self.host = host
        self.loop = host.loop
        self.launch = launch
        self.job = launch.record.job
        self.key = self.job.id, self.job.attempt, launch.number
        self._has_children = False
        self._reap_children = children.reap
        self._reports: list[TaskFailed | NodeFault] = []

    @abstractmethod
    def execute(self) -> Ended: ...

    @abstractmethod
    def received(self, message: ToShepherd) -> None: ...

    @abstractmethod
    def service_gone(self) -> None: ...

    @abstractmethod
    def exited(self, exits: list[children.Exit]) -> None: ...

    @abstractmethod
    def kill(self) -> None:
        """SIGKILL for every descendant."""

    def fork(self, work: Callable[[], None], complaint: children.Complaint | None = None) -> int:
        pid = children.fork(complaint or self.host.complaint, work)
        self._has_children = True
        return pid

    def reap(self) -> None:
        exits, self._has_children = self._reap_children()
        if self.host.starter.pid:
            exits, self._has_children = self.host.starter.passed_over(exits, self._has_children)
        self.exited(exits)

    def report(self, report: TaskFailed | NodeFault) -> None:
        if report not in self._reports:
            self._reports.append(report)
            self.host.send(report)

    def repeat_reports(self) -> None:
        for report in self._reports:
            self.host.send(report)

    def kill_and_wait(self) -> None:
        began = time.monotonic()
        while self._has_children:
            self.kill()
            waited = time.monotonic() - began
            self.loop.until(lambda: not self._has_children, min(0.01 + waited / 4, 1))
            if self._has_children and waited > self.launch.timeouts.unkillable:
                self.report(NodeFault(UNKILLABLE.format(self.job.id)))
