"""A job's life on a node: container, prolog, steps, epilog and removal.

`_advance` does whatever is next from the present state, so a job restored from the spool needs no path of
its own.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Protocol

from msgspec.structs import replace

from batchyard.containers import scratch
from batchyard.containers.guests import Guests
from batchyard.containers.held_step import HeldStep
from batchyard.containers.ledger import Ledger
from batchyard.containers.pool import Pool
from batchyard.containers.protocol import EPILOG, HOOKS, PROLOG, Ended, JobRecord, Launch, Stop
from batchyard.containers.settings import Settings
from batchyard.containers.shepherd.run import UNKILLABLE
from batchyard.containers.spool import Spool
from batchyard.containers.toolkit import toolkit
from batchyard.model.job import Job, JobState
from batchyard.model.step import BATCH_STEP
from batchyard.transport.orders import JobEnded, JobReady, NodeFault, Report, StartStep

log = logging.getLogger(__name__)


class Node(Protocol):
    spool: Spool
    ledger: Ledger
    pool: Pool
    sweeper: scratch.Sweeper
    settings: Settings
    guests: Guests | None

    def report(self, report: Report) -> None: ...

    def on_step_changed(self, step: HeldStep) -> None: ...


class HeldJob:
    def __init__(self, node: Node, record: JobRecord) -> None:
        self.node = node
        self.record = record
        self.key = record.job.id, record.job.attempt
        self.tools = toolkit(record.plugins)
        self.steps: dict[int, HeldStep] = {}
        """Hooks too."""
        self.ended: JobEnded | None = None
        self._faults: list[NodeFault] = []
        self._ready = False
        self._stop: Stop | None = None
        self._setup_failed = False
        self._purged = False
        self._busy = True
        """Something is under way that calls `_advance` when it is done."""

    @property
    def takes_logins(self) -> bool:
        return self._ready and not self._stop and self.record.job.state is not JobState.SUSPENDED

    def start(self) -> None:
        self._set_up(restored=False)
        self._resume()

    def restore(self, numbers: list[int]) -> None:
        self.steps = {number: HeldStep(self, number) for number in numbers}
        for step in list(self.steps.values()):
            step.recover()
        if EPILOG in self.steps:
            self.stop(Stop(JobState.CANCELLED))
        elif not numbers:
            self._set_up(restored=True)
        self._resume()

    def update(self, job: Job) -> None:
        before, self.record = self.record.job, replace(self.record, job=job)
        turned = job.state is not before.state
        if turned or (job.allocation, job.switch_data) != (before.allocation, before.switch_data):
            try:
                self.node.spool.update_job(self.record)
            except OSError as error:
                log.warning("cannot update the record of job %d: %s", job.id, error)
        for step in self.steps.values() if turned else ():
            step.follow_suspension()
        if self._ready and job.configuring:
            self.node.report(JobReady(*self.key))

    def add_step(self, order: StartStep) -> None:
        settings, number = self.node.settings, order.step.id
        if number in self.steps:
            return
        share = next(share for share in order.step.shares if share.node == settings.options.node)
        launch = Launch(
            self.record,
            number,
            settings.timeouts,
            order.step,
            order.work,
            order.launch,
            order.credential,
            settings.host_cpus(share.cpus),
            settings.options.commands or "",
            settings.profile(self.record.job, order.step, share),
            settings.image(self.record.job, order.launch),
        )
        if launch.profile and settings.configure.profiles.merge:
            self.node.ledger.add(self.record.job.id, self.record.job.owner, launch.profile)
        step = self.steps[number] = HeldStep(self, number, launch)
        if self._stop:
            step.order(self._stop)
        elif self._ready:
            step.start()

    def stop(self, stop: Stop) -> None:
        if self._stop and not stop.stale:
            return
        self._stop = stop
        # The script first, so that it does not go on to its next line when an srun ends.
        for number, step in sorted(self.steps.items()):
            if number not in HOOKS:
                step.order(stop)
        self._advance()

    def step_ended(self, number: int, ended: Ended) -> None:
        if ended.fault:
            self.fault(ended.fault)
        if (number == PROLOG and ended.fault) or (number == BATCH_STEP and ended.unstarted):
            self._setup_failed = True
        if number not in HOOKS and not self._setup_failed:
            self.node.report(ended.report)
        if number == BATCH_STEP or self._setup_failed:
            self.stop(Stop(JobState.CANCELLED))
        self._advance()

    def fault(self, reason: str) -> None:
        if NodeFault(reason) not in self._faults:
            log.error("%s", reason)
            self._faults.append(NodeFault(reason))
            self.node.report(self._faults[-1])

    def reports(self) -> list[Report]:
        """All that has been said of it, and is not forgotten."""
        reports: list[Report] = [*self._faults]
        if self._ready and self.record.job.configuring:
            reports.append(JobReady(*self.key))
        for number, step in sorted(self.steps.items(), reverse=True):
            if step.task_failed:
                reports.append(step.task_failed)
            if step.ended and number not in HOOKS and not self._setup_failed:
                reports.append(step.ended.report)
        return [*reports, self.ended] if self.ended else reports

    def purge(self, step: int | None, done: Callable[[], None], began: float | None = None) -> None:
        """Calls `done` once no process is left of the step, or of the job."""
        began = began or time.monotonic()
        try:
            empty = step in HOOKS or self.tools.call(self.tools.container.purge, self.record.container, step)
        except OSError as error:
            self.fault(f"Cannot empty the container of job {self.key[0]}: {error}")
            empty = False
        if empty:
            done()
            return
        waited = time.monotonic() - began
        if waited > self.node.settings.timeouts.unkillable:
            self.fault(UNKILLABLE.format(self.key[0]))
        asyncio.get_running_loop().call_later(min(0.01 + waited / 4, 1), self.purge, step, done, began)

    def _set_up(self, *, restored: bool) -> None:
        record = self.record
        try:
            if not restored:
                self.node.spool.add_job(record)
            if not self.tools.call(self.tools.container.create, record.container) and not restored:
                log.error("the container of job %d exists but was not in the spool; using it", self.key[0])
            scratch.make(record.tmpdir, record.job.owner)
        except OSError as error:
            self.fault(f"Cannot set up job {self.key[0]}: {error}")
            self._setup_failed = True
            self._stop = Stop(JobState.CANCELLED)

    def _resume(self) -> None:
        self._busy = False
        self._advance()

    def _advance(self) -> None:
        if self._busy or self.ended:
            return
        if not self._stop:
            if not self._ready and self._owner_is_named() and self._hook_is_done(PROLOG, self.record.prolog):
                self._become_ready()
        elif not all(step.ended for step in self.steps.values()):
            return
        elif not self._purged:
            self._busy = self._purged = True
            self.purge(None, self._resume)
        elif self._hook_is_done(EPILOG, self.record.epilog):
            self._busy = True
            self.node.sweeper.remove(self.record.tmpdir, self._finish)

    def _owner_is_named(self) -> bool:
        return not self.node.guests or self.node.guests.is_settled(self.record.job.owner, self._advance)

    def _hook_is_done(self, number: int, path: str) -> bool:
        if path and number not in self.steps:
            settings = self.node.settings
            launch = Launch(self.record, number, settings.timeouts, commands=settings.options.commands or "")
            self.steps[number] = HeldStep(self, number, launch)
            self.steps[number].start()
            return False
        return not path or self.steps[number].ended is not None

    def _become_ready(self) -> None:
        self._ready = True
        if self.record.job.configuring:
            self.node.report(JobReady(*self.key))
        for step in list(self.steps.values()):
            if step.waiting:
                step.start()

    def _finish(self) -> None:
        removals: tuple[Callable[[], None], ...] = (
            lambda: self.tools.call(self.tools.container.delete, self.record.container),
            lambda: self.tools.switch.end_job(self.record.job),
            lambda: self.node.spool.remove_script(*self.key),
        )
        for removal in removals:
            try:
                removal()
            except OSError as error:
                self.fault(f"Cannot clean up after job {self.key[0]}: {error}")
        self.ended = JobEnded(*self.key, self._setup_failed)
        self.node.report(self.ended)
