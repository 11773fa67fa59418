"""First come, first served, except that a later job starts early where that delays no earlier one.

A pass books a future start for each job that it overtakes. It plans only when some job could use what is
free now, and no further than the last such job.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta
from msgspec.structs import replace

from batchyard.model import licenses
from batchyard.model.resources import Resources
from batchyard.model.units import YEAR_MINUTES
from batchyard.plugins.sched.fifo import Fifo
from batchyard.plugins.sched.interface import MAX_BOOKED_TASKS, Candidate, Options, Outlook, Start
from batchyard.plugins.sched.placement import place
from batchyard.plugins.sched.pool import Pool
from batchyard.plugins.sched.present import might_fit
from batchyard.plugins.sched.settings import Settings
from batchyard.plugins.sched.waitlist import Entry, Key

if TYPE_CHECKING:
    from batchyard.plugins.sched.plan import Plan

MAX_DEPTH = 100_000
_CHECKS_IN_A_STEP = 50


class BackfillSettings(Settings, frozen=True):
    depth: Annotated[int, Meta(ge=1, le=MAX_DEPTH)] = 500
    """How many waiting jobs a pass looks at, among those that want the same nodes."""
    reservations: Annotated[int, Meta(ge=1, le=MAX_DEPTH)] | None = None
    """How many of them are safe from delay. By default all."""


def _shortest(candidate: Candidate) -> Candidate:
    return replace(candidate, time_limit=candidate.time_min) if candidate.time_min else candidate


class _Pass:
    """Over jobs that want the same nodes."""

    def __init__(self, pool: Pool, outlook: Outlook, nodes: int, settings: BackfillSettings) -> None:
        self._pool, self._outlook, self._nodes = pool, outlook, nodes
        self._version, self._windows = pool.version, pool.windows
        self._first_booking = math.inf
        self._passed: list[Entry] = []
        self._bookings_left = settings.reservations or math.inf
        self._alone = settings.reservations == 1
        self._further_tasks_left = settings.depth
        self._overtaken: deque[Entry] = deque()
        self._booked: set[int] = set()
        self._licenses: dict[str, list[tuple[int, int]]] = defaultdict(list)
        """When each booking that needs the licence starts, and how many it needs."""
        self._plan: Plan | None = None
        self._too_large: set[tuple[int, Resources]] = set()
        self.reached: Key = ()
        self.outdated = False
        self.started_meanwhile: list[tuple[Start, float]] = []

    def can_go_on(self, pool: Pool, nodes: int, line: list[Entry]) -> bool:
        """Whether nothing has happened since, except that jobs have joined the end of the line."""
        return (
            (pool, pool.version, nodes) == (self._pool, self._version, self._nodes)
            and pool.windows is self._windows
            and not self.outdated
            and self._outlook.now() < self._first_booking
            and line[: len(self._passed)] == self._passed
        )

    def run(self, line: list[Entry]) -> Iterator[Start | None]:
        for checked, entry in enumerate(line[len(self._passed) :], 1):
            self.reached = entry.key
            while entry.lane and self._might_start(_shortest(entry.candidate)):
                yield from self._book_overtaken(entry.candidate)
                if self.outdated:
                    return
                if not (entry.lane and (start := self._longest_start(entry.candidate))):
                    yield None
                    break
                version = self._pool.version
                yield start
                if self._plan and self._pool.version != version:
                    self._plan.hold(*start, self._outlook.now())
                    self._version += len(start.shares)
                    entry.bookings = entry.bookings[1:]
            if entry.lane:
                self._passed.append(entry)
                self._overtaken.append(entry)
            if checked % _CHECKS_IN_A_STEP == 0:
                yield None
            if self.outdated:
                return

    def _might_start(self, candidate: Candidate) -> bool:
        pool, now = self._pool, self._outlook.now()
        shape = pool.open_to(candidate, now), candidate.resources
        if shape in self._too_large or not might_fit(pool, *shape):
            self._too_large.add(shape)
            return False
        return not self._plan or self._plan.prospect(candidate, now, pool.with_free_cpu) is not None

    def _book_overtaken(self, overtaker: Candidate) -> Iterator[None]:
        from batchyard.plugins.sched.plan import survey  # NumPy is slow to load, and many clusters never plan

        if not self._plan:
            self.started_meanwhile.clear()
            self._plan = yield from survey(self._pool, self._outlook, self._nodes, overtaker.reservation)
        while self._overtaken and self._bookings_left and not self.outdated:
            entry = self._overtaken.popleft()
            candidate = entry.candidate
            if entry.lane and candidate.job not in self._booked and self._outlook.admits(candidate):
                further = min(self._outlook.tasks(candidate) - 1, MAX_BOOKED_TASKS, self._further_tasks_left)
                self._further_tasks_left -= further
                for task in range(1 + further):
                    self._catch_up()
                    if self._alone:
                        entry.bookings = ()  # nobody is behind it, and a fresh choice leaves the most idle
                    booking = self._bookings_left and self._plan.book_task(entry, task, self._outlook.now())
                    if not booking:
                        break
                    for name, count in licenses.parse(candidate.licenses).items():
                        self._licenses[name].append((booking.start, count))
                    self._booked.add(candidate.job)
                    self._first_booking = min(self._first_booking, entry.bookings[0].start)
                    self._bookings_left -= 1
                    yield None
                yield None

    def _catch_up(self) -> None:
        while self._plan and self.started_meanwhile:
            start, when = self.started_meanwhile.pop()
            self._plan.hold(*start, when)

    def _longest_start(self, candidate: Candidate) -> Start | None:
        if (start := self._start(candidate)) or not candidate.time_min:
            return start
        start, too_long = self._start(_shortest(candidate)), candidate.time_limit or YEAR_MINUTES
        while start and too_long - start.candidate.time_limit > 1:
            minutes = (start.candidate.time_limit + too_long) // 2
            if longer := self._start(replace(candidate, time_limit=minutes)):
                start = longer
            else:
                too_long = minutes
        return start

    def _leaves_licenses(self, candidate: Candidate, now: float) -> bool:
        """For all that start while it runs, and for any one, since a job without them loses its booking."""
        end = now + (60 * candidate.time_limit or math.inf)
        for name, count in licenses.parse(candidate.licenses).items():
            if booked := self._licenses.get(name):
                meanwhile = sum(need for start, need in booked if start < end)
                if self._outlook.free_licenses(name) - count < max(meanwhile, *(need for _, need in booked)):
                    return False
        return True

    def _start(self, candidate: Candidate) -> Start | None:
        pool, now = self._pool, self._outlook.now()
        if not self._leaves_licenses(candidate, now):
            return None
        self._catch_up()
        prospect = self._plan and self._plan.prospect(candidate, now, pool.with_free_cpu)
        if not prospect:
            return None
        nodes = prospect.nodes & pool.open_to(candidate, now)
        shares = place(pool, nodes, candidate.resources, each=prospect.now)
        return Start(candidate, shares) if shares else None


class Backfill(Fifo):
    overtakes = True
    settings_type = BackfillSettings
    settings: BackfillSettings

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._pass: _Pass | None = None
        self._finished: dict[object, _Pass] = {}
        """The last pass of each group of rivals."""

    def add(self, candidate: Candidate) -> None:
        super().add(candidate)
        if self._pass and self.key(candidate) < self._pass.reached:
            self._pass.outdated = True

    def starts(self, pool: Pool, outlook: Outlook) -> Iterator[Start | None]:
        for start in super().starts(pool, outlook):
            version = pool.version
            yield start
            if start and self._pass and pool.version != version:
                self._pass.started_meanwhile.append((start, outlook.now()))

    def look_ahead(self, pool: Pool, outlook: Outlook) -> Iterator[Start | None] | None:
        worthwhile = (
            len(self._waitlist) > (0 if pool.windows else 1)
            and pool.with_free_cpu & pool.usable
            and not pool.awaited
        )
        return self._passes(pool, outlook) if worthwhile else None

    def _passes(self, pool: Pool, outlook: Outlook) -> Iterator[Start | None]:
        for lanes in self._rivals(pool):
            line = [place[2] for place in self._front(lanes, self.settings.depth)]
            last = self._finished.pop(lanes[0], None)
            # A job that is alone may still be shortened to end before a reservation.
            if len(line) < 2 and not (pool.windows and line and line[0].candidate.time_min):
                continue
            nodes = pool.usable & pool.wanted_by(entry.candidate for entry in line)
            resumes = last and last.can_go_on(pool, nodes, line)
            self._pass = current = last if last and resumes else _Pass(pool, outlook, nodes, self.settings)
            try:
                yield from current.run(line)
            finally:
                self._pass = None
            self._finished[lanes[0]] = current
