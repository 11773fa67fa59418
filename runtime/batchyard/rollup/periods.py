"""Sums a cluster's records into hours, days and months, and moves its marks."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import msgspec
import sqlalchemy as sa

from batchyard.model.usage import NEVER, Charges
from batchyard.rollup.cluster import KINDS, Cluster
from batchyard.rollup.errors import RollupError
from batchyard.rollup.progress import Progress, stage
from batchyard.rollup.revisions import note_revisions
from batchyard.store.usage import schema
from batchyard.store.usage.calendar import Calendar
from batchyard.store.usage.database import overlapping
from batchyard.store.usage.facts import Facts
from batchyard.store.usage.schema import DAY, HOUR, MONTH, periods
from batchyard.store.usage.tally import weeks


def roll(cluster: Cluster, since: int | None = None, until: int | None = None) -> tuple[int, int] | None:
    """Returns the period that it covered, if any. With `until` the marks stay where they are.

    It replaces whole days, as far as they are known, so that a day always equals its hours.
    """
    state = cluster.state
    pending = min(state.hour_mark or _first_record(cluster), state.stale_from or NEVER)
    if since is None:
        since = pending
    elif until is None:
        since = min(since, pending)  # the marks must not pass what has not been rolled up
    since = max(since, state.purged_before, min(_first_record(cluster), pending))
    end = min(NEVER if until is None else until, state.read_at)
    if since > end or (since == end and until is not None):
        return None
    calendar = Calendar(state.zone, since, end)
    since = calendar.begin(DAY, since)
    end = max(end, min(calendar.end(DAY, end - 1), state.rolled_until))
    with stage(state.name, "summing hours and days") as progress:
        _sum_days(cluster, calendar, since, end, progress)
    with stage(state.name, "summing months"):
        for month in calendar.cut(MONTH, calendar.begin(MONTH, since), end)[:-1]:
            _sum_month(cluster, month, calendar.end(MONTH, month))
    state.rolled_until = max(state.rolled_until, end)
    if until is None:
        state.hour_mark, state.day_mark, state.month_mark = (
            calendar.begin(k, end) for k in (HOUR, DAY, MONTH)
        )
        state.stale_from = 0
    return since, end


def change_zone(cluster: Cluster, zone: str) -> None:
    """The next `roll` begins anew."""
    state = cluster.state
    if zone == state.zone:
        return
    if state.purged_before:
        raise RollupError(f"its zone stays {state.zone}, since purged days cannot be summed again")
    cluster.connection.execute(periods.delete().where(periods.c.cluster == state.id))
    state.zone = zone
    state.hour_mark = state.day_mark = state.month_mark = state.rolled_until = 0


def _first_record(cluster: Cluster) -> int:
    """Or its first hour, if that is earlier: records may have been removed."""
    where = periods.c.cluster == cluster.state.id, periods.c.kind == HOUR
    first = cluster.connection.scalar(sa.select(sa.func.min(periods.c.began)).where(*where))
    if first and cluster.state.hour_mark:
        return int(first)
    queries = (sa.select(sa.func.min(t.c.began)).where(t.c.cluster == cluster.state.id) for t in KINDS)
    return min(filter(None, [first, *map(cluster.connection.scalar, queries)]), default=NEVER)


def _records(cluster: Cluster, table: sa.Table, since: int, until: int) -> Iterator[Any]:
    query = overlapping(table, [cluster.state.id], since, until).execution_options(yield_per=10_000)
    return map(msgspec.msgpack.Decoder(KINDS[table]).decode, cluster.connection.scalars(query))


def _of(cluster: Cluster, kinds: list[int], since: int, until: int) -> sa.ColumnElement[bool]:
    column = periods.c
    return (
        (column.cluster == cluster.state.id) & column.kind.in_(kinds) & column.began.between(since, until - 1)
    )


def _store(cluster: Cluster, kind: int, found: list[tuple[int, int, Charges]]) -> None:
    rows = [
        (cluster.state.id, kind, began, ended, msgspec.msgpack.encode(charges))
        for began, ended, charges in found
        if charges.cluster or charges.associations or charges.reserved
    ]
    cluster.insert(periods, rows)


def _sum_days(cluster: Cluster, calendar: Calendar, since: int, until: int, progress: Progress) -> None:
    events, reservations = (
        list(_records(cluster, t, since, until)) for t in (schema.events, schema.reservations)
    )
    facts = Facts(_records(cluster, schema.runs, since, until), events, reservations)
    cluster.connection.execute(periods.delete().where(_of(cluster, [HOUR, DAY], since, until)))
    for tally in weeks(facts, calendar, since, until):
        for kind in HOUR, DAY:
            firsts = [place for place, hour in enumerate(tally.hours) if calendar.begin(kind, hour) == hour]
            edges = [*(tally.hours[place] for place in firsts), calendar.end(kind, tally.hours[-1])]
            sums = zip(pairwise(edges), tally.charges(firsts), strict=True)
            _store(cluster, kind, [(*period, charges) for period, charges in sums])
        progress(tally.hours[-1] - since, until - since)


def _sum_month(cluster: Cluster, began: int, ended: int) -> None:
    total = Charges()
    for record in cluster.connection.scalars(
        sa.select(periods.c.record).where(_of(cluster, [DAY], began, ended))
    ):
        total.add(msgspec.msgpack.decode(record, type=Charges))
    month = _of(cluster, [MONTH], began, ended)
    if ended <= cluster.state.rolled_until:
        old = cluster.connection.scalar(sa.select(periods.c.record).where(month))
        note_revisions(cluster, began, msgspec.msgpack.decode(old, type=Charges) if old else Charges(), total)
    cluster.connection.execute(periods.delete().where(month))
    _store(cluster, MONTH, [(began, ended, total)])
