"""Backfill in which short jobs go first, until a job has waited so long that it goes ahead of them all."""

import heapq
from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from batchyard.model.limits import MAX_NUMBER
from batchyard.model.resources import minimum
from batchyard.model.units import parse_minutes
from batchyard.plugins.sched.backfill import MAX_DEPTH, Backfill, BackfillSettings
from batchyard.plugins.sched.interface import RANK, Candidate, Options, Outlook, Start
from batchyard.plugins.sched.pool import Pool
from batchyard.plugins.sched.waitlist import Key


class ResponsiveSettings(BackfillSettings, frozen=True):
    reservations: Annotated[int, Meta(ge=1, le=MAX_DEPTH)] | None = 1
    max_wait: int | str = "2-0"
    """After this, as `--time` has it, a job goes first."""


class Responsive(Backfill):
    settings_type = ResponsiveSettings
    settings: ResponsiveSettings

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._patience = 60 * parse_minutes(str(self.settings.max_wait))
        if not self._patience:
            raise ValueError("maxWait must be a time, so that no job waits for ever")
        self._now = 0.0
        self._due: list[tuple[int, int]] = []
        """When each job runs out of patience."""

    def key(self, candidate: Candidate) -> Key:
        order = candidate.order
        if candidate.since + self._patience <= self._now:
            return *order[:RANK], 0, candidate.since, *order
        if candidate.time_limit:
            return *order[:RANK], candidate.time_limit, 0, *order
        # With nothing known of its length, a narrow job is the more likely to be out of the way soon.
        return *order[:RANK], MAX_NUMBER, minimum(candidate.resources).cpus, *order

    def add(self, candidate: Candidate) -> None:
        super().add(candidate)
        if candidate.since + self._patience > self._now:
            heapq.heappush(self._due, (candidate.since + self._patience, candidate.job))
        if len(self._due) > 4 * len(self._waitlist) + 1000:
            self._due = sorted({due for due in self._due if self.queues(due[1])})

    def starts(self, pool: Pool, outlook: Outlook) -> Iterator[Start | None]:
        self._now = outlook.now()
        while self._due and self._due[0][0] <= self._now:
            job = heapq.heappop(self._due)[1]
            for entry in self._waitlist.entries(job):
                if entry.key != self.key(entry.candidate):
                    self.add(entry.candidate)
                    yield None
        yield from super().starts(pool, outlook)
