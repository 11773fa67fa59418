"""Every write to a BatchJob: its status, and its deletion when its time to live is over.

A write costs far more than a short job does. So an end is written at once, while any other change waits a
moment for the next, and longer in a burst: most short jobs are written once.
"""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

from batchyard_operator.api import Api, ApiError, Object
from batchyard_operator.jobs.kind import JOBS, OwnState
from batchyard_operator.jobs.tracked import Tracked

log = logging.getLogger(__name__)
_AT_ONCE = 8
_SHORTEST_DELAY_SECONDS = 0.2
_DELAY_SECONDS_PER_JOB = 0.05
_LONGEST_DELAY_SECONDS = 3
_LONGEST_DELAY_AMID_ENDS_SECONDS = 30
_LULL_SECONDS = 1
_RETRY_SECONDS = 1


class Scribe:
    def __init__(self, api: Api, seen: Callable[[Tracked, Object], None]) -> None:
        self._api = api
        self._seen = seen
        self._ended: OrderedDict[Tracked, float] = OrderedDict()
        self._others: OrderedDict[Tracked, float] = OrderedDict()
        self._writing: dict[Tracked, bool] = {}
        """Whether each has changed again meanwhile."""
        self._expiries: dict[Tracked, asyncio.TimerHandle] = {}
        self._wake = asyncio.Event()
        self._last_end = 0.0
        self._complaint = ""

    @property
    def backlog(self) -> int:
        return len(self._ended) + len(self._others)

    def touch(self, job: Tracked) -> None:
        """Its status may differ from the object's, or it is gone."""
        if expiry := self._expiries.pop(job, None):
            expiry.cancel()
        if job.finished or job.gone:
            self._others.pop(job, None)
        if job in self._writing:
            self._writing[job] = True
        elif not job.gone and job not in self._ended:
            (self._ended if job.finished else self._others).setdefault(job, time.monotonic())
            self._wake.set()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._wake.clear()
                wait = None
                while self.backlog and len(self._writing) < _AT_ONCE:
                    if not self._ended and (left := self._until_due()) > 0:
                        wait = left
                        break
                    job, _ = (self._ended or self._others).popitem(last=False)
                    self._writing[job] = False
                    tasks.create_task(self._attend(job))
                with suppress(TimeoutError):
                    async with asyncio.timeout(wait):
                        await self._wake.wait()

    def _until_due(self) -> float:
        delay = _SHORTEST_DELAY_SECONDS + _DELAY_SECONDS_PER_JOB * len(self._others)
        since = next(iter(self._others.values()))
        lull = max(since + _LONGEST_DELAY_SECONDS, self._last_end + _LULL_SECONDS)
        return min(since + delay, lull, since + _LONGEST_DELAY_AMID_ENDS_SECONDS) - time.monotonic()

    async def _attend(self, job: Tracked) -> None:
        try:
            if not job.gone:
                await self._write(job)
        except ApiError as error:
            if error.status != 404 and self._complaint != str(error):
                self._complaint = str(error)
                log.warning("cannot write BatchJob %s/%s: %s", *job.key, error)
            if error.status not in (404, 422):  # it is gone, or another has its name
                await asyncio.sleep(_RETRY_SECONDS)
                self._writing[job] = True
        if self._writing.pop(job):
            self.touch(job)
        self._wake.set()

    async def _write(self, job: Tracked) -> None:
        status, wanted, written = job.status, job.wanted_status(), job.body.get("status", {})
        if wanted != written:
            if status.completion_time:
                self._last_end = time.monotonic()
            self._seen(job, await self._api.set_status(JOBS, job.body, wanted))
            if status.state in (OwnState.REJECTED, OwnState.LOST) and status.state != written.get("state"):
                await self._api.event(job.body, status.reason or "", status.message or "", warning=True)
        ttl = job.spec.ttl_seconds_after_finished
        if status.completion_time and ttl is not None and not job.gone:
            left = datetime.fromisoformat(status.completion_time).timestamp() + ttl - time.time()
            if left > 0:
                self._expiries[job] = asyncio.get_running_loop().call_later(left, self.touch, job)
            else:
                await self._api.delete(JOBS, job.body)
