"""Finds each BatchJob's job in its cluster, or else submits it. What arrives together goes together."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import islice

from msgspec.structs import replace

from batchyard.gateway.api_submission import batches
from batchyard.model.batchjob import Prerequisite
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.filters import JobFilter
from batchyard.model.job import Job, JobState, Reason
from batchyard.model.summary import Summary, summarise
from batchyard.transport.requests import GetHistory, Submission, Submit
from batchyard_operator.api import CLUSTERS, Api, ApiError
from batchyard_operator.jobs import status
from batchyard_operator.jobs.calls import insist
from batchyard_operator.jobs.kind import OwnState, SignalReceipt
from batchyard_operator.jobs.reading import Reading
from batchyard_operator.jobs.roster import Roster
from batchyard_operator.jobs.tracked import Tracked
from batchyard_operator.site import Site

log = logging.getLogger(__name__)
_JOBS_PER_ROUND = 500
_RETRY_SECONDS = 2

_Accepted = tuple[int, tuple[str, ...]]
"""A job's id, and the notes of the site's policy."""


class _Unready(Exception):
    def __init__(self, name: str, reason: str, problem: str) -> None:
        super().__init__(f"BatchJob {name} {problem}")
        self.name, self.reason = name, reason


class _Hopeless(_Unready):
    pass


def belongs(record: Job, job: Tracked, site: Site) -> bool:
    """Origins are public, and any user of the cluster may give a job of their own the same."""
    if job.status.job_id:
        return record.family == job.status.job_id
    return record.owner.uid == site.job_user.uid


class Intake:
    def __init__(
        self, api: Api, site: Site, roster: Roster, found: Callable[[Tracked, Summary], None]
    ) -> None:
        self._api, self._site, self._roster, self._found = api, site, roster, found
        self._inbox: dict[Tracked, None] = {}
        self._waiters: dict[str, dict[Tracked, None]] = {}
        """By the name of the BatchJob that they depend on."""
        self._wake = asyncio.Event()

    def add(self, job: Tracked) -> None:
        self._inbox[job] = None
        self._wake.set()

    def moved(self, name: str) -> None:
        """The BatchJob of this name has appeared, gone, been submitted or ended."""
        for job in self._waiters.pop(name, ()):
            self.add(job)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as self._tasks:
            while True:
                await self._wake.wait()
                self._wake.clear()
                # They are listed by name after a restart, and the queue's order is that of submission.
                inbox = iter(sorted(self._inbox, key=lambda job: job.body["metadata"]["creationTimestamp"]))
                self._inbox = {}
                while jobs := list(islice(inbox, _JOBS_PER_ROUND)):
                    await self._seek([job for job in jobs if _unplaced(job)])
                    await self._submit([job for job in jobs if _unplaced(job)])

    async def _seek(self, jobs: list[Tracked]) -> None:
        """The history is asked, since the job may have ended long ago, while no operator was there."""
        if not jobs:
            return
        site, rows = self._site, defaultdict[str, list[Job]](list)
        query = GetHistory(JobFilter(origins=tuple(job.origin for job in jobs)))
        for row in (await insist(site, query, site.job_user)).jobs:
            rows[row.spec.origin].append(row)
        for job in filter(_unplaced, jobs):
            if own := [row for row in rows[job.origin] if belongs(row, job, site)]:
                self._found(job, summarise(own))
            elif job.status.job_id:
                self._roster.update(job, status.lost(job.status, site.name, site.uid))
                self.moved(job.name)

    async def _submit(self, jobs: list[Tracked]) -> None:
        manifest, applied = self._site.manifest, self._site.applied
        ready = {job.origin: (job, submission) for job in jobs if (submission := await self._read(job))}
        refused = []
        for batch in batches([submission for job, submission in ready.values() if not job.gone]):
            for submission, outcome in zip(batch, await self._send(batch), strict=True):
                job, _ = ready[submission.spec.origin]
                if isinstance(outcome, RequestError):
                    refused.append((job, outcome))
                else:
                    job.remarks = [*job.remarks, *outcome[1]]
                    self._accept(job, outcome[0])
        # The partition that a job lacks may have been applied a moment before it.
        final = refused and applied and await self._is_current() and manifest is self._site.manifest
        pause = _RETRY_SECONDS * (1 + len(refused) / 100)  # each refusal costs the dispatcher two requests
        for job, error in refused:
            if final and error.code not in (ErrorCode.QUEUE_FULL, ErrorCode.SUBMIT_LIMIT):
                self._reject(job, status.camel(error.code), error.detail)
            else:
                self._roster.update(job, status.waiting(job.status, status.camel(error.code), error.detail))
                asyncio.get_running_loop().call_later(pause, self.add, job)

    async def _read(self, job: Tracked) -> Submission | None:
        if job.spec.signal:  # sent as the job starts, it would kill it before it had set a handler
            job.status = replace(job.status, signal=SignalReceipt(job.spec.signal.serial, delivered=False))
        try:
            conditions = [self._condition(job, each) for each in job.spec.depends_on or ()]
            reading = Reading(self._site, job.name, job.spec)
            submission = await reading.submission(job.origin, ",".join(filter(None, conditions)))
        except _Hopeless as hopeless:
            self._reject(job, hopeless.reason, str(hopeless))
        except _Unready as unready:
            self._waiters.setdefault(unready.name, {})[job] = None
            self._roster.update(job, status.waiting(job.status, unready.reason, str(unready)))
        except RequestError as error:
            self._reject(job, status.camel(error.code), error.detail)
        except Exception:
            log.exception("a fault in reading BatchJob %s/%s", *job.key)
            self._reject(job, "OperatorFault", "the operator failed to read it; see its log")
        else:
            job.remarks = reading.remarks
            return submission
        return None

    def _condition(self, job: Tracked, wanted: Prerequisite) -> str:
        """As for --dependency, or empty if it is met."""
        name, kind = wanted.name, wanted.condition
        other = self._roster.by_name.get((job.key[0], name))
        if other is None or other.cluster != job.cluster:
            raise _Unready(name, "DependencyNotFound", "does not exist on this cluster yet")
        if not other.finished and not other.record:
            raise _Unready(name, "DependencyNotSubmitted", "is itself waiting to be submitted")
        # The id of one that has ended may be that of another job, in a cluster that was recreated since.
        succeeded = other.status.state == JobState.COMPLETED
        by_task = kind == "aftercorr" and other.status.array and other.status.cluster_uid == self._site.uid
        if not other.finished or (by_task and other.status.state != OwnState.LOST and not succeeded):
            return f"{kind}:{other.status.job_id}"
        if kind in ("after", "afterany") or succeeded != (kind == "afternotok"):
            return ""
        raise _Hopeless(name, Reason.DEPENDENCY_NEVER.value, f"has ended as {other.status.state}")

    async def _send(self, batch: Sequence[Submission]) -> list[_Accepted | RequestError]:
        """The dispatcher takes all of a request or none, so a refused one is halved."""
        try:
            submitted = await insist(self._site, Submit(tuple(batch)), self._site.job_user)
            return [(id, submitted.notes.get(place, ())) for place, id in enumerate(submitted.ids)]
        except RequestError as error:
            if len(batch) == 1:
                return [error]
        middle = len(batch) // 2
        return await self._send(batch[:middle]) + await self._send(batch[middle:])

    async def _is_current(self) -> bool:
        """Whether the dispatcher has the BatchCluster as it is now."""
        try:
            cluster = await self._api.get(CLUSTERS, self._site.namespace, self._site.name)
        except ApiError:
            return False
        observed = cluster and cluster.get("status", {}).get("observedGeneration")
        return bool(cluster and observed == cluster["metadata"]["generation"] and self._site.applied)

    def _accept(self, job: Tracked, id: int) -> None:
        if job.remarks:
            self._tasks.create_task(self._api.event(job.body, "Remark", "\n".join(job.remarks)))
        if not job.status.job_id:
            queued = replace(job.status, state=JobState.PENDING.value, reason=None, message=None)
            self._roster.update(job, replace(queued, job_id=id, cluster_uid=self._site.uid))

    def _reject(self, job: Tracked, reason: str, message: str) -> None:
        self._roster.update(job, status.ended(job.status, OwnState.REJECTED, reason, message))
        self.moved(job.name)


def _unplaced(job: Tracked) -> bool:
    return not (job.gone or job.finished or job.record)
