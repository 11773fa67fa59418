"""Reads usage for reports. It never writes, and never waits for a rollup.

For the cluster whose store is at hand, what lies past the hour mark is summed on the spot from that store, so
its reports reach the present second whether or not the daemon runs. Any other cluster's present is its last
import.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import Any

import sqlalchemy as sa
from msgspec import Raw
from msgspec.msgpack import Decoder, decode, encode

from batchyard.model.accounts import Catalog
from batchyard.model.filters import JobFilter
from batchyard.model.usage import NEVER, Charges, Reservation, Run
from batchyard.model.zones import local_zone
from batchyard.store.database import transaction
from batchyard.store.reader import among
from batchyard.store.usage import own, schema
from batchyard.store.usage.calendar import Calendar
from batchyard.store.usage.database import Databases, overlapping, reading, version_of
from batchyard.store.usage.schema import HOUR, MONTH, periods

_BATCH = 500
_runs = Decoder(list[Run]).decode
_charges = Decoder(Charges).decode


@contextmanager
def open_book(databases: Databases) -> Iterator["Book"]:
    """One moment of the databases. Raises StoreError or UnusableStore."""
    with ExitStack() as stack:
        store, usage = databases.store(), databases.usage()
        stored = stack.enter_context(reading(usage)) if usage else None
        live = stack.enter_context(transaction(store)) if store else None
        yield Book(stored if stored and version_of(stored) else None, live)


def imported_runs(
    databases: Databases, clusters: Sequence[str], wanted: JobFilter, since: int, until: int | None
) -> dict[str, list[bytes]]:
    """For sacct. The only clusters that it has are those with such runs."""
    if not (clusters and databases.usage()):
        return {}
    period, jobs = (since, NEVER if until is None else until), [ref.id for ref in wanted.refs]
    with open_book(databases) as book:
        names = [name for name in book.clusters if name.lower() in clusters or "all" in clusters]
        return {name: runs for name in names if (runs := list(book.imported(name, *period, jobs)))}


class Book:
    def __init__(self, stored: sa.Connection | None, live: sa.Connection | None) -> None:
        self._stored, self.live = stored, live
        self.now = int(time.time())
        self.own_cluster = own.cluster_name(live) if live else ""
        columns = [column for column in schema.clusters.c if column.name not in ("catalog", "position")]
        self._rows = self._all(sa.select(*columns).order_by("id"))

    @property
    def clusters(self) -> list[str]:
        return sorted({self.own_cluster, *(row.name for row in self._rows)} - {""})

    def span(self, cluster: str) -> tuple[int, int]:
        """From its first record to its present. (0, 0) if it has none."""
        ids = [row.id for row in self._named(cluster)]
        first = sa.select(sa.func.min(periods.c.began)).where(periods.c.kind == HOUR)
        starts = [row[0] for row in self._all(first.where(periods.c.cluster.in_(ids)))]
        ends = [row.rolled_until for row in self._named(cluster)]
        if self.live and cluster == self.own_cluster:
            starts, ends = [*starts, own.first_event(self.live)], [self.now]
        return min(filter(None, starts), default=0), max(ends, default=0)

    def catalog(self, cluster: str) -> Catalog:
        """Empty unless it was imported from slurmdbd."""
        table = schema.clusters.c
        found = self._all(sa.select(table.catalog).where(table.name == cluster, table.source == "slurmdbd"))
        return decode(found[0][0], type=Catalog) if found and found[0][0] else Catalog()

    def charges(self, cluster: str, since: int, until: int) -> Charges:
        """Of the hours that begin in that period."""
        return self.series(cluster, [since, until])[0]

    def series(self, cluster: str, edges: Sequence[int]) -> list[Charges]:
        """The same, between each time and the next."""
        totals = [Charges() for _ in edges[1:]]
        mark, zone = 0, ""
        for row in self._named(cluster):
            limit = NEVER
            if self._is_live(row):
                mark, zone = row.hour_mark, row.zone
                if 0 < (stale := row.stale_from) < mark:
                    mark = max(Calendar(zone, stale, stale).begin(HOUR, stale), row.purged_before)
                limit = mark
            for total, (since, until) in zip(totals, pairwise(edges), strict=True):
                for record in self._cover(row.id, MONTH, since, min(until, limit)):
                    total.add(_charges(record))
        if self.live and cluster == self.own_cluster and edges[-1] > mark:
            recent = own.charges(self.live, zone or local_zone(), [max(e, mark) for e in edges], self.now)
            for total, more in zip(totals, recent, strict=True):
                total.add(more)
        return totals

    def runs(self, cluster: str, since: int, until: int) -> Iterator[Run]:
        """Those that waited or ran in the period, in no order. To be read while the book is open."""
        for batch in self.imported(cluster, since, until):
            yield from filter(_listed, _runs(batch))
        if self.live and cluster == self.own_cluster:
            yield from (run for _, run in own.runs(self.live, own.during(since, until)))

    def imported(self, cluster: str, since: int, until: int, jobs: Sequence[int] = ()) -> Iterator[bytes]:
        """The runs of every source but the store at hand, as encoded lists, in the order of submission."""
        ids, column = [row.id for row in self._named(cluster) if not self._is_live(row)], schema.runs.c
        if self._stored and ids:
            query = overlapping(schema.runs, ids, since, until).order_by(column.began, column.job)
            if jobs:
                query = query.where(among(column.job, jobs) | among(column.family, jobs))
            for records in self._stored.scalars(query.execution_options(yield_per=_BATCH)).partitions():
                yield encode(list(map(Raw, records)))

    def reservations(self, cluster: str, since: int, until: int) -> list[Reservation]:
        ids = [row.id for row in self._named(cluster) if not self._is_live(row)]
        query = overlapping(schema.reservations, ids, since + 1, until - 1)
        found = [decode(row[0], type=Reservation) for row in self._all(query)]
        if self.live and cluster == self.own_cluster:
            found += [each for _, each in own.bookings(self.live, since) if each.started < until]
        return sorted(found, key=lambda each: (each.started, each.id))

    def _all(self, query: sa.Executable) -> Sequence[Any]:
        return self._stored.execute(query).all() if self._stored else []

    def _named(self, cluster: str) -> list[Any]:
        return [row for row in self._rows if row.name == cluster]

    def _is_live(self, row: Any) -> bool:
        return bool(row.source == "batchyard" and row.name == self.own_cluster)

    def _cover(self, cluster: int, kind: int, since: int, until: int) -> list[bytes]:
        """The fewest periods that make up this one. They need not be those of the reader's zone."""
        if since >= until:
            return []
        query = sa.select(periods.c.began, periods.c.ended, periods.c.record).order_by("began")
        query = query.where(periods.c.cluster == cluster, periods.c.kind == kind)
        query = query.where(periods.c.began >= since, periods.c.began < until)
        if kind == HOUR:
            return [row.record for row in self._all(query)]
        whole = self._all(query.where(periods.c.ended <= until))
        gaps = [(since, whole[0].began), (whole[-1].ended, until)] if whole else [(since, until)]
        return [row.record for row in whole] + [
            r for gap in gaps for r in self._cover(cluster, kind - 1, *gap)
        ]


def _listed(run: Run) -> bool:
    return not run.hidden
