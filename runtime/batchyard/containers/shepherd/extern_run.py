"""A job's extern step: the ssh logins that have joined it. They are sshd's children, not the shepherd's."""

import signal
import time
from typing import Literal, cast

from batchyard.containers.protocol import Ended, Join, Joined, Launch, Pause, Renewed, Stop, ToShepherd
from batchyard.containers.shepherd.children import Exit
from batchyard.containers.shepherd.flock import Flock
from batchyard.containers.shepherd.meter import Meter
from batchyard.containers.shepherd.plan import Plan
from batchyard.containers.shepherd.run import UNKILLABLE, Host, Run
from batchyard.containers.toolkit import toolkit
from batchyard.model.step import Usage
from batchyard.plugins.container import procfs
from batchyard.plugins.container.interface import AdoptingContainer, StepContainer
from batchyard.transport import streams
from batchyard.transport.orders import NodeFault, StepEnded

_GRACE_SECONDS = 2
_POLL_SECONDS = 0.05


class _LoginMeter(Meter):
    """Others reap these processes, so their CPU time is as it was last sampled."""

    def __init__(self, node: str) -> None:
        super().__init__(node, (0,))
        self.container: StepContainer | None = None

    def processes(self) -> list[procfs.Status]:
        found = list(filter(None, map(procfs.status, self.container.pids() if self.container else ())))
        user, system = sum(p.user_seconds for p in found), sum(p.system_seconds for p in found)
        self._user_seconds = max(self._user_seconds, user)
        self._system_seconds = max(self._system_seconds, system)
        return found


class ExternRun(Run):
    def __init__(self, host: Host, launch: Launch) -> None:
        super().__init__(host, launch)
        assert launch.step
        self._plan = Plan(launch, launch.step)
        self._tools = toolkit(launch.record.plugins)
        self._meter = _LoginMeter(self._plan.node)
        self._flock = Flock(host, self._tools, self._meter, None)
        self._stop: Stop | None = None
        self._early: list[ToShepherd] | None = []

    def execute(self) -> Ended:
        launch, flock = self.launch, self._flock
        try:
            container = self._tools.call(
                self._tools.container.attach, launch.record.container, launch.number, self._plan.share.memory
            )
        except OSError as error:
            flock.close()
            return self._ended("lost", f"Cannot start step {self.job.id}.extern: {error}")
        self._meter.container = container
        flock.watch(container)
        early, self._early = self._early or [], None
        for message in early:
            self.received(message)
        self.loop.until(lambda: self._stop)
        flock.sample()
        self._empty(container)
        cause: Literal["exited", "out_of_memory"] = "out_of_memory" if flock.check_memory() else "exited"
        try:
            flock.close()
        except OSError as error:
            return self._ended(cause, f"Cannot clean up after job {self.job.id}: {error}")
        return self._ended(cause)

    def _ended(self, cause: Literal["exited", "out_of_memory", "lost"], fault: str = "") -> Ended:
        return Ended(StepEnded(*self.key, int(time.time()), 0, cause, self._usage()), fault)

    def _usage(self) -> Usage:
        return self._meter.usage([])

    def _empty(self, container: StepContainer) -> None:
        assert self._stop
        began = time.monotonic()
        grace = min(_GRACE_SECONDS, self.launch.timeouts.kill_wait)
        if not (self._stop.at_once or self._stop.stale):
            self._flock.suspend(False)
            self._flock.signal(signal.SIGCONT)
            self._flock.signal(signal.SIGTERM)
        # A scan can miss a process that hands over to its child, so one quiet scan is not believed.
        while container.pids() or container.pids():
            waited = time.monotonic() - began
            if self._stop.at_once or self._stop.stale or waited > grace:
                self.kill()
            if waited > grace + self.launch.timeouts.unkillable:
                self.report(NodeFault(UNKILLABLE.format(self.job.id)))
            self.loop.turn(min(_POLL_SECONDS + waited / 10, 1))

    def received(self, message: ToShepherd) -> None:
        if self._early is not None:
            self._early.append(message)
        elif isinstance(message, Join):
            self.host.send(self._admit(message))
        elif isinstance(message, Stop):
            if not (self._stop and self._stop.stale):
                self._stop = message
        elif isinstance(message, Pause | Renewed):
            self._flock.obey(message, self._stop)
        elif isinstance(message, streams.Measure):
            pids = tuple(process.pid for process in self._flock.sample())
            self.host.send(streams.Measured(message.channel, self._usage(), pids))

    def _admit(self, join: Join) -> Joined:
        container = self._flock.container
        if self._stop or not container:
            return Joined(join.pid, f"job {self.job.id} is ending")
        if self._flock.halted:
            return Joined(join.pid, f"job {self.job.id} is frozen")
        if not hasattr(container, "adopt"):
            return Joined(join.pid, "this node's container plugin cannot take logins")
        process = procfs.status(join.pid)
        if not process or process.started != join.started:
            return Joined(join.pid, "the login has ended")
        try:
            self._tools.call(cast(AdoptingContainer, container).adopt, join.pid)
        except OSError as error:
            return Joined(join.pid, f"the login cannot join job {self.job.id}: {error}")
        return Joined(join.pid, environment=self._plan.login(container.hides_devices))

    def service_gone(self) -> None:
        pass

    def exited(self, exits: list[Exit]) -> None:
        pass

    def kill(self) -> None:
        self._flock.kill()
