"""When waiting jobs should start, if every job runs to its limit and no other arrives."""

import math
from collections.abc import Iterator

from batchyard.plugins.sched.interface import MAX_BOOKED_TASKS, Outlook, Start
from batchyard.plugins.sched.placement import eligible
from batchyard.plugins.sched.plan import survey
from batchyard.plugins.sched.pool import Pool
from batchyard.plugins.sched.waitlist import Entry


def expected(
    pool: Pool, outlook: Outlook, line: list[Entry], *, overtaking: bool
) -> Iterator[tuple[Start, float] | None]:
    """The candidates want the same nodes, and are in order.

    A job in several partitions appears in each, and is booked again only where that starts it sooner.
    """
    nodes = pool.usable & pool.wanted_by(entry.candidate for entry in line)
    if not nodes:
        return
    plan = yield from survey(pool, outlook, nodes, line[0].candidate.reservation)
    latest: dict[int, float] = {}
    """The last start of the jobs that wait for each set of nodes."""
    booked: dict[int, list[float]] = {}
    """The starts of each job's tasks."""
    for entry in line:
        candidate = entry.candidate
        claim = eligible(pool, candidate.resources) & pool.nodes_of(
            candidate.partition, candidate.reservation
        )
        tasks = min(outlook.tasks(candidate), 1 + MAX_BOOKED_TASKS)
        starts = booked.setdefault(candidate.job, [math.inf] * max(tasks, 1))
        for task in range(tasks):
            ahead = (start for kept, start in latest.items() if not claim & ~kept)
            last = max(starts)
            booking = plan.book_task(entry, task, max(outlook.now(), candidate.since, *ahead), last)
            if booking:
                starts[starts.index(last)] = booking.start
            if booking and not overtaking:
                latest[claim] = booking.start
            yield (Start(candidate, booking.shares), booking.start) if booking and not task else None
