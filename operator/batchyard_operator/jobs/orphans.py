"""Cancels the jobs of deleted BatchJobs.

No finalizer is needed, since the dispatcher tells which object each job came from: one whose object is
missing from a complete list, begun after the job was known, was deleted while nobody was watching.
"""

import asyncio
import logging
from collections import defaultdict
from contextlib import suppress

from batchyard.model.filters import JobFilter
from batchyard.model.job import Job, JobRef
from batchyard.model.process import Identity
from batchyard.model.summary import Summary
from batchyard.transport.requests import Cancel
from batchyard_operator.api import Api, ApiError
from batchyard_operator.jobs.calls import insist
from batchyard_operator.jobs.kind import JOBS
from batchyard_operator.jobs.roster import Roster, is_deleted
from batchyard_operator.jobs.tracked import origin_of
from batchyard_operator.site import Site

log = logging.getLogger(__name__)
_SETTLE_SECONDS = 1
_SWEEP_SECONDS = 120
_PAGE = "500"


class Orphans:
    def __init__(self, api: Api, site: Site, roster: Roster) -> None:
        self._api, self._site, self._roster = api, site, roster
        self._strays: dict[str, Summary] = {}
        """Unfinished jobs whose object has not been seen, by origin."""
        self._doomed = defaultdict[Identity, list[JobRef]](list)
        self._doubt, self._due = asyncio.Event(), asyncio.Event()

    def stray(self, summary: Summary) -> None:
        record = summary.job
        known = self._strays.get(record.spec.origin)
        if known and known.job.family < record.family:  # a later job has borrowed its origin
            return
        if summary.ended:
            self._strays.pop(record.spec.origin, None)
        else:
            self._strays[record.spec.origin] = summary
            if not known and record.cancelled_by is None:
                self._doubt.set()

    def claim(self, origin: str) -> Summary | None:
        return self._strays.pop(origin, None)

    def clear(self) -> None:
        self._strays.clear()

    def cancel(self, record: Job) -> None:
        self._doomed[record.owner].append(JobRef(record.family))
        self._due.set()

    async def keep_cancelling(self) -> None:
        while True:
            await self._due.wait()
            self._due.clear()
            while self._doomed:
                owner, refs = self._doomed.popitem()
                await insist(self._site, Cancel(JobFilter(tuple(refs))), owner)

    async def keep_sweeping(self) -> None:
        """Also now and then, since a deletion between two watches is told to nobody."""
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._doubt.wait(), _SWEEP_SECONDS)
            await asyncio.sleep(_SETTLE_SECONDS)
            self._doubt.clear()
            try:
                await self._sweep()
            except ApiError as error:
                log.warning("cannot list the BatchJobs of %s: %s", self._site.namespace, error)
                self._doubt.set()

    async def _sweep(self) -> None:
        strays = dict(self._strays)
        tracked = self._roster.of((self._site.namespace, self._site.name))
        unfinished = [job for job in tracked.values() if not job.finished]
        if strays or unfinished:
            present = await self._origins()
            for origin in strays.keys() - present:
                self.cancel(strays[origin].job)
            for job in unfinished:
                if job.origin not in present:
                    self._roster.forget(job)

    async def _origins(self) -> set[str]:
        """Of every BatchJob that exists now. Raises ApiError rather than return a part."""
        origins, query = set[str](), {"limit": _PAGE}
        while True:
            page = await self._api.request("GET", JOBS.path(self._site.namespace), None, "json", **query)
            origins.update(origin_of(body) for body in page["items"] if not is_deleted(body))
            if not (token := page["metadata"].get("continue")):
                return origins
            query["continue"] = token
