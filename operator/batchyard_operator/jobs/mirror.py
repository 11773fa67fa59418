"""Keeps one cluster and its BatchJobs in step, on the dispatcher's news and the objects' changes."""

import asyncio
from contextlib import suppress

from msgspec.structs import replace

from batchyard.model.errors import RequestError
from batchyard.model.job import JobRef, JobState
from batchyard.model.summary import Summary
from batchyard.transport.requests import GetScript, News, Watch
from batchyard_operator.api import Api
from batchyard_operator.jobs import status
from batchyard_operator.jobs.intake import Intake, belongs
from batchyard_operator.jobs.orphans import Orphans
from batchyard_operator.jobs.roster import Roster
from batchyard_operator.jobs.steering import Steering
from batchyard_operator.jobs.tracked import ORIGIN_PREFIX, Tracked
from batchyard_operator.site import Site

_PAUSE_SECONDS = 0.02
_PAUSE_SECONDS_PER_RECORD = 20e-6
"""A summary costs the dispatcher a pass over its array's records, so a large one is asked for less often."""


class Mirror:
    def __init__(self, api: Api, site: Site, roster: Roster) -> None:
        self._site, self._roster = site, roster
        self._key = site.namespace, site.name
        self._intake = Intake(api, site, roster, self._show)
        self._orphans = Orphans(api, site, roster)
        self._steered: set[Tracked] = set()
        self._tasks = asyncio.TaskGroup()

    async def run(self) -> None:
        news = await self._site.call(Watch())
        async with self._tasks:
            for work in self._intake.run, self._orphans.keep_cancelling, self._orphans.keep_sweeping:
                self._tasks.create_task(work())
            self._roster.listeners[self._key] = self
            try:
                while True:
                    self._hear(news)
                    records = sum(
                        sum(s.tasks.values()) - s.tasks.get(JobState.PENDING, 0) for s in news.summaries
                    )
                    await asyncio.sleep(_PAUSE_SECONDS + _PAUSE_SECONDS_PER_RECORD * records)
                    news = await self._site.call(Watch(news.cursor))
            finally:
                if self._roster.listeners.get(self._key) is self:
                    del self._roster.listeners[self._key]

    def changed(self, job: Tracked) -> None:
        if (stray := self._orphans.claim(job.origin)) and belongs(stray.job, job, self._site):
            self._show(job, stray)
        if job.record:
            self._steer(job)
        elif not job.finished:
            self._intake.add(job)
        self._intake.moved(job.name)

    def deleted(self, job: Tracked) -> None:
        """One that is being submitted just now turns up as a stray."""
        if job.record and job.record.active:
            self._orphans.cancel(job.record)
        self._intake.moved(job.name)

    def _hear(self, news: News) -> None:
        tracked = self._roster.of(self._key)
        if news.whole:
            self._orphans.clear()
            for each in tracked.values():
                each.record = None
                self._intake.add(each)
        for summary in news.summaries:
            if job := tracked.get(summary.job.spec.origin):
                if belongs(summary.job, job, self._site):
                    self._show(job, summary)
            elif summary.job.spec.origin.startswith(ORIGIN_PREFIX):
                self._orphans.stray(summary)

    def _show(self, job: Tracked, summary: Summary) -> None:
        job.record = summary.job
        if summary.ended and job.spec.output_tail_lines and not job.finished:
            job.status = replace(job.status, job_id=summary.job.family)
            self._tasks.create_task(self._show_with_tail(job, summary, job.spec.output_tail_lines))
        else:
            self._roster.update(job, status.mirrored(job.status, summary, self._site.uid))
            self._steer(job)
        self._intake.moved(job.name)

    async def _show_with_tail(self, job: Tracked, summary: Summary, lines: int) -> None:
        """In one write, so that whoever waits for the end finds the tail."""
        record, tail = summary.job, None
        with suppress(RequestError):  # the dispatcher has forgotten the job's private part
            tail = (await self._site.call(GetScript(JobRef(record.family)), record.owner)).tail
        if job.record is record:
            ended = status.mirrored(job.status, summary, self._site.uid)
            if tail and (tail.job, tail.attempt) == (record.id, record.attempt):
                ended = replace(ended, output_tail=status.last_lines(tail.data, lines))
            self._roster.update(job, ended)

    def _steer(self, job: Tracked) -> None:
        if job.status.observed_generation != job.generation and job not in self._steered:
            self._steered.add(job)
            self._tasks.create_task(self._keep_steering(job))

    async def _keep_steering(self, job: Tracked) -> None:
        while job.record and job.status.observed_generation != job.generation:
            await Steering(self._site, job, job.record).apply()
            self._roster.scribe.touch(job)
        self._steered.remove(job)
