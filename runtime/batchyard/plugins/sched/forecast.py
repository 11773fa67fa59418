"""When waiting jobs should start, if every job runs to its limit and no other arrives."""

from collections.abc import Iterator

from batchyard.plugins.sched.interface import MAX_BOOKED_TASKS, Outlook, Start
from batchyard.plugins.sched.placement import eligible
from batchyard.plugins.sched.plan import survey
from batchyard.plugins.sched.pool import Pool
from batchyard.plugins.sched.waitlist import Entry


def expected(
    pool: Pool, outlook: Outlook, line: list[Entry], *, overtaking: bool
) -> Iterator[tuple[Start, float] | None]:
    """The candidates want the same nodes, and are in order. A job in several partitions appears in each."""
    nodes = pool.usable & pool.wanted_by(entry.candidate for entry in line)
    if not nodes:
        return
    plan = yield from survey(pool, outlook, nodes, line[0].candidate.reservation)
    latest: dict[int, float] = {}
    """The last start of the jobs that wait for each set of nodes."""
    for entry in line:
        candidate = entry.candidate
        claim = eligible(pool, candidate.resources) & pool.nodes_of(
            candidate.partition, candidate.reservation
        )
        for task in range(min(outlook.tasks(candidate), 1 + MAX_BOOKED_TASKS)):
            ahead = (start for kept, start in latest.items() if not claim & ~kept)
            booking = plan.book_task(entry, task, max(outlook.now(), candidate.since, *ahead))
            if booking and not overtaking:
                latest[claim] = booking.start
            yield (Start(candidate, booking.shares), booking.start) if booking and not task else None
