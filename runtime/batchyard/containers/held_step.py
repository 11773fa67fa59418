"""A step, or a hook, as the service holds it: waiting, with a shepherd, or ended."""

import logging
import signal
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from batchyard.containers.pool import Shepherd
from batchyard.containers.protocol import (
    HOOKS,
    Declined,
    Deliver,
    Ended,
    FromShepherd,
    Hello,
    Joined,
    Launch,
    Pause,
    Stop,
)
from batchyard.model.job import JobState
from batchyard.model.step import Step
from batchyard.transport.orders import NodeFault, StepEnded, TaskFailed
from batchyard.transport.streams import FromPort

if TYPE_CHECKING:
    from batchyard.containers.held_job import HeldJob

log = logging.getLogger(__name__)
_MAX_LAUNCH_TRIES = 3


class HeldStep:
    def __init__(self, job: "HeldJob", number: int, launch: Launch | None = None) -> None:
        self._job = job
        self._node = job.node
        self._launch = launch
        self._tries = 0
        self._orders: list[Stop | Deliver] = []
        """For whichever shepherd turns out to run it."""
        self.record: Step | None = launch.step if launch else None
        self.key = *job.key, number
        self.credential = launch.credential if launch else b""
        self.waiting = launch is not None
        self.shepherd: Shepherd | None = None
        self.task_failed: TaskFailed | None = None
        self.ended: Ended | None = None
        self.listeners: dict[int, Callable[[FromPort | None], None]] = {}
        """By channel. None tells one that the step has ended, or has another shepherd."""
        self.attachment = 0
        """The channel of its srun."""
        self.joining: dict[int, Callable[[Joined], None]] = {}
        """By the pid of each login that waits to be taken in."""

    def start(self) -> None:
        assert self._launch
        self.waiting = False
        self._tries += 1
        try:
            shepherd = self._node.pool.take(self._node.settings.plugins)
        except OSError as error:
            self._end_unstarted(f"Cannot start a shepherd: {error}")
            return
        shepherd.send(self._launch)
        self._bind(shepherd)

    def recover(self) -> None:
        """Goes by the spool: after a restart, a shepherd's death, or a claim that was lost."""
        claim, ended = self._node.spool.step(*self.key)
        if claim:
            self.record, self.credential = claim.step, claim.credential
        if ended:
            self._end(ended)
        elif claim and (shepherd := self._node.pool.shepherds.get(claim.shepherd)):
            self._bind(shepherd)
        elif not self._launch or self._node.spool.is_claimed(*self.key):
            log.error("the shepherd of step %d of job %d has died", self.key[2], self.key[0])
            self._job.purge(self.key[2], self._end_lost)
        elif self._tries < _MAX_LAUNCH_TRIES:
            self.start()
        else:
            self._end_unstarted("Cannot start a shepherd: see the container service's log")

    def order(self, order: Stop | Deliver) -> None:
        if self.ended:
            return
        if self.waiting and isinstance(order, Stop):
            self._end(Ended(self._report("stopped", signal.SIGTERM)))
        elif self.shepherd:
            self.shepherd.send(order)
        if self.waiting or isinstance(order, Stop):
            self._orders.append(order)

    def follow_suspension(self) -> None:
        record = self._job.record
        suspended = record.job.state is JobState.SUSPENDED
        if self.shepherd and self.key[2] not in HOOKS:
            plain = Deliver(signal.SIGSTOP if suspended else signal.SIGCONT, f"pause-{time.time_ns()}")
            self.shepherd.send(Pause(suspended) if record.pausable else plain)

    def heard(self, message: FromShepherd) -> None:
        match message:
            case Ended():
                self._release_shepherd()
                self._end(message)
            case Declined():
                self._release_shepherd()
                self.recover()
            case TaskFailed():
                self.task_failed = message
                self._node.report(message)
            case NodeFault():
                self._job.fault(message.reason)
            case Joined():
                if answer := self.joining.pop(message.pid, None):
                    answer(message)
            case Hello():
                pass
            case _ if listener := self.listeners.get(message.channel):
                listener(message)

    def shepherd_gone(self) -> None:
        self.shepherd = None
        self.recover()

    def _bind(self, shepherd: Shepherd) -> None:
        self.shepherd, shepherd.holder = shepherd, self
        if self._job.record.job.suspended_at:  # the last service may have died before it could say
            self.follow_suspension()
        for order in self._orders:
            shepherd.send(order)
        self._node.on_step_changed(self)

    def _release_shepherd(self) -> None:
        if self.shepherd:
            self._node.pool.give_back(self.shepherd)
            self.shepherd = None

    def _report(self, cause: Literal["stopped", "lost"], status: int = 0) -> StepEnded:
        return StepEnded(*self.key, int(time.time()), status, cause)

    def _end_unstarted(self, fault: str) -> None:
        self._end(Ended(self._report("lost"), fault, unstarted=True))

    def _end_lost(self) -> None:
        hook = HOOKS.get(self.key[2])
        fault = f"{hook.title()} error: its shepherd died, for job {self.key[0]}" if hook else ""
        if self.record:
            try:
                self._job.tools.switch.step(self._job.record.job, self.record).clean_up()
            except OSError as error:
                fault = f"Cannot clean up after job {self.key[0]}: {error}"
        self._end(Ended(self._report("lost", signal.SIGKILL), fault))

    def _end(self, ended: Ended) -> None:
        self.ended, self.waiting, self._launch = ended, False, None
        self._node.on_step_changed(self)
        self._job.step_ended(self.key[2], ended)
