"""A dispatcher's store, as runs and events."""

from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

import sqlalchemy as sa
from msgspec.msgpack import Decoder

from batchyard.model import hostlist, reservation, tres
from batchyard.model.job import Job
from batchyard.model.resources import Totals
from batchyard.model.usage import ROOT, Charges, Event, Reservation, Run, amounts
from batchyard.store.schema import control, jobs, node_events, reservations, suspensions
from batchyard.store.tables import select_present
from batchyard.store.usage.calendar import Calendar
from batchyard.store.usage.schema import HOUR

Key = tuple[int, int]


def cluster_name(store: sa.Connection) -> str:
    return str(store.scalar(sa.select(control.c.cluster)))


def first_event(store: sa.Connection) -> int:
    return store.scalar(sa.select(sa.func.min(node_events.c.time))) or 0


def during(since: int, until: int) -> sa.ColumnElement[bool]:
    return ((jobs.c.ended == 0) | (jobs.c.ended >= since)) & (jobs.c.submitted <= until)


@lru_cache(maxsize=1024)
def _tres(held: Totals) -> str:
    return tres.text(tres.amounts(held) | {"billing": held.billed})


@lru_cache(maxsize=1024)
def _capacity(is_node: bool, cpus: int, memory: int, gpus: int, others: str) -> str:
    return tres.text(
        tres.amounts(Totals(int(is_node), cpus, memory, gpus)) | {"billing": cpus} | amounts(others)
    )


def _run(job: Job, pauses: tuple[tuple[int, int], ...]) -> Run:
    spec, owner = job.spec, job.owner
    signal = job.status & 0x7F
    # The wait belongs to the part before a resize.
    eligible = job.resized or job.eligible or job.started
    return Run(
        job.id, job.family, str(job.ref), spec.name, owner.user, owner.uid, owner.gid, spec.account or ROOT,
        spec.wckey, job.shown_partition, spec.qos or "normal", job.state.value,
        f"0:{signal}" if signal else f"{job.status >> 8}:0",
        job.resized or job.submitted, eligible, job.resized or job.started, job.ended, spec.time_limit or 0,
        hostlist.compress(job.nodes), _tres(job.held), _tres(job.requested),
        job.requested.cpus * job.task_count, spec.workdir, group=owner.group,
        reservation=job.reservation_id, reservation_name=spec.reservation, suspensions=pauses,
    )  # fmt: skip


def runs(store: sa.Connection, wanted: sa.ColumnElement[bool]) -> Iterator[tuple[Key, Run]]:
    query = sa.select(jobs.c.record).where(wanted).execution_options(yield_per=5000)
    for job in map(Decoder(Job).decode, store.scalars(query)):
        yield (job.id, job.segment), _run(job, _pauses(store, job) if job.suspended_at else ())


def _pauses(store: sa.Connection, job: Job) -> tuple[tuple[int, int], ...]:
    column = suspensions.c
    query = sa.select(column.started, column.ended).where(column.job == job.id, column.attempt == job.attempt)
    return tuple((started, ended) for started, ended in store.execute(query.order_by(column.started)))


def bookings(store: sa.Connection, since: int) -> Iterator[tuple[Key, Reservation]]:
    """Those that end after that time."""
    if not sa.inspect(store).has_table(reservations.name):  # no dispatcher of this release has opened it
        return
    records = store.scalars(sa.select(reservations.c.record).where(reservations.c.ended > since))
    for row in map(Decoder(reservation.Reservation).decode, records):
        began, flags = row.changed or row.start, sum(reservation.FLAG_BITS[flag] for flag in row.flags)
        nodes, held = hostlist.compress(row.nodes), f"cpu={row.held.cpus}"
        if began < row.end:
            yield (
                (row.id, row.segment),
                Reservation(row.id, row.name, began, row.end, nodes, held, flags, row.payers),
            )


def events(store: sa.Connection, since: int) -> Iterator[tuple[Key, Event]]:
    """Those in force at that time, and later ones."""
    column = node_events.c
    in_force = sa.select(sa.func.max(column.id)).where(column.time < since).group_by(column.node)
    query = select_present(store, node_events).where((column.time >= since) | column.id.in_(in_force))
    for node, group in groupby(store.execute(query.order_by(column.node, column.id)), lambda row: row.node):
        rows = list(group)
        for row, ended in zip(rows, [*(later.time for later in rows[1:]), 0], strict=True):
            held = _capacity(bool(node), row.cpus, row.memory, row.gpus, getattr(row, "other_tres", ""))
            if row.state != "removed":
                yield (row.id, 0), Event("capacity", node, row.time, ended, held)
            if row.state in ("down", "drain"):
                yield (row.id, 1), Event(row.state, node, row.time, ended, held, row.reason)


def charges(store: sa.Connection, zone: str, edges: list[int], now: int) -> list[Charges]:
    """Of the hours that begin between each time and the next, summed now."""
    totals = [Charges() for _ in edges[1:]]
    since, until = max(edges[0], first_event(store) - 3600), min(edges[-1], now)
    if since >= until:
        return totals
    from batchyard.store.usage.facts import Facts  # NumPy, which a dispatcher needs for nothing else
    from batchyard.store.usage.tally import weeks

    calendar = Calendar(zone, since, until)
    since, until = calendar.end(HOUR, since - 1), min(calendar.end(HOUR, until - 1), now)
    found = (run for _, run in runs(store, during(since, until)))
    facts = Facts(
        found, [event for _, event in events(store, since)], [each for _, each in bookings(store, since)]
    )
    for tally in weeks(facts, calendar, since, until):
        owners = [bisect_right(edges, hour) - 1 for hour in tally.hours]
        firsts = [place for place, owner in enumerate(owners) if not place or owner != owners[place - 1]]
        for place, more in zip(firsts, tally.charges(firsts), strict=True):
            totals[owners[place]].add(more)
    return totals
