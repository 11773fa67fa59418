"""All that a node holds, and what the dispatcher's orders do to it."""

import asyncio
import signal
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator

from batchyard.containers.guests import Guests
from batchyard.containers.held_job import HeldJob
from batchyard.containers.held_step import HeldStep
from batchyard.containers.ledger import Ledger
from batchyard.containers.pool import Pool
from batchyard.containers.protocol import HOOKS, Deliver, Stop
from batchyard.containers.scratch import Sweeper
from batchyard.containers.settings import Settings, prepare
from batchyard.containers.spool import Spool
from batchyard.model.job import Job, JobState
from batchyard.model.step import BATCH_STEP
from batchyard.plugins.container.interface import Unavailable
from batchyard.transport import orders
from batchyard.transport.daemon import ConfigurationError
from batchyard.transport.orders import JobEnded, Report, StepEnded

_MAX_TOMBSTONES = 10_000
_UNSYNCED_SECONDS = 1

StepKey = tuple[int, int, int]


class Holdings:
    settings: Settings

    def __init__(self, spool: Spool, report: Callable[[Report], None]) -> None:
        self.spool = spool
        self.pool = Pool(spool)
        self.ledger = Ledger(spool)
        self.sweeper = Sweeper()
        self.guests: Guests | None = None
        self.jobs: dict[tuple[int, int], HeldJob] = {}
        self.watchers: dict[StepKey, list[Callable[[], None]]] = {}
        """Each is called once, when its step gets a shepherd or can no longer get one."""
        self._report = report
        self._tombstones: OrderedDict[tuple[int, ...], None] = OrderedDict()
        self._unsynced: dict[StepKey, float] = {}

    def report(self, report: Report) -> None:
        self._report(report)

    async def restore(self) -> None:
        await self.pool.adopt()
        found = [(self.spool.job(*key), key, steps) for key, steps in self.spool.contents().items()]
        for record, key, steps in found:
            if record is None:
                self._erase(key, steps)
                self.spool.remove_script(*key)
                continue
            try:
                prepare(record.plugins)
            except Unavailable as error:
                raise ConfigurationError(f"job {key[0]} needs its container plugin: {error}") from error
            self.jobs[key] = HeldJob(self, record)
            self.jobs[key].restore(steps)
        self.pool.replay()

    def step(self, key: StepKey) -> HeldStep | None:
        job = self.jobs.get(key[:2])
        return job.steps.get(key[2]) if job and key[2] not in HOOKS else None

    def is_forgotten(self, key: StepKey) -> bool:
        return key in self._tombstones or key[:2] in self._tombstones

    def held(self, with_records: bool) -> Iterator[orders.HeldJob]:
        for key, job in self.jobs.items():
            records = tuple(step.record for step in job.steps.values() if step.record and with_records)
            numbers = tuple(job.steps.keys() - HOOKS)
            yield orders.HeldJob(*key, numbers, job.record.job if with_records else None, records)

    def on_step_changed(self, step: HeldStep) -> None:
        if step.ended:
            self._unsynced[step.key] = time.monotonic()
        for listener in list(step.listeners.values()):
            listener(None)
        self._wake(step.key)

    def tick(self) -> None:
        self.pool.dismiss_idle()
        if self.guests:
            self.guests.tick(job.record.job.owner.uid for job in self.jobs.values())
        overdue = [
            key for key, since in self._unsynced.items() if time.monotonic() - since > _UNSYNCED_SECONDS
        ]
        for key in overdue:
            del self._unsynced[key]
            asyncio.get_running_loop().run_in_executor(None, self.spool.sync, *key)

    def welcome(self, stale: tuple[tuple[int, int], ...]) -> None:
        # Orders are repeated only within a link, and a restored store may rightly give an attempt again.
        self._tombstones.clear()
        for job in filter(None, map(self.jobs.get, stale)):
            if job.ended:
                self.report(job.ended)
            job.stop(Stop(JobState.NODE_FAIL, at_once=True, stale=True))

    def start_job(self, job: Job) -> None:
        key = job.id, job.attempt
        if key in self.jobs:
            self.jobs[key].update(job)
        elif key in self._tombstones:
            self.report(JobEnded(*key))
        else:
            self.jobs[key] = HeldJob(self, self.settings.record(job))
            self.jobs[key].start()

    def start_step(self, order: orders.StartStep) -> None:
        key = order.step.job, order.step.attempt, order.step.id
        if key[:2] in self.jobs and key not in self._tombstones:
            self.jobs[key[:2]].add_step(order)
        else:
            self._end_unheld(key)

    def signal(self, order: orders.SignalSteps) -> None:
        job = self.jobs.get((order.job, order.attempt))
        for number, step in job.steps.items() if job else ():
            targets = ("all", number, "batch" if number == BATCH_STEP else "steps")
            if order.target in targets and number not in HOOKS:
                step.order(Deliver(order.signal, order.id, shell_only=order.target == "batch"))

    def end_step(self, order: orders.EndStep) -> None:
        key = order.job, order.attempt, order.step
        if step := self.step(key):
            step.order(Stop(order.why, order.at_once, order.abandoned))
        else:
            self._end_unheld(key)

    def end_job(self, order: orders.EndJob) -> None:
        key = order.job, order.attempt
        if key in self.jobs:
            self.jobs[key].stop(Stop(order.why))
        else:
            self._bury(key)
            self.report(JobEnded(*key))

    def forget(self, order: orders.Forget) -> None:
        key = order.job, order.attempt
        job = self.jobs.get(key)
        if job and order.step is None and job.ended:
            del self.jobs[key]
            self._erase(key, list(job.steps))
            job.steps.clear()  # they refer to each other
            self._bury(key)
        elif job and order.step is not None and (step := self.step((*key, order.step))) and step.ended:
            del job.steps[order.step]
            self._erase_step(step.key)
            self._bury(step.key)

    def _erase(self, key: tuple[int, int], steps: list[int]) -> None:
        # The job's record goes first: without it, a restarted service drops the rest.
        self.spool.forget(*key)
        for number in steps:
            self._erase_step((*key, number))

    def _erase_step(self, key: StepKey) -> None:
        self.spool.forget(*key)
        self._unsynced.pop(key, None)

    def _end_unheld(self, key: StepKey) -> None:
        self._bury(key)
        self.report(StepEnded(*key, int(time.time()), signal.SIGTERM, "stopped"))

    def _bury(self, key: tuple[int, ...]) -> None:
        self._tombstones[key] = None
        if len(self._tombstones) > _MAX_TOMBSTONES:
            self._tombstones.popitem(last=False)
        for awaited in [awaited for awaited in self.watchers if awaited[: len(key)] == key]:
            self._wake(awaited)

    def _wake(self, key: StepKey) -> None:
        for watcher in self.watchers.pop(key, ()):
            watcher()
