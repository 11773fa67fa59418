"""Answers a report from the book. Jobs are summed here, so that only the sums travel."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from msgspec.structs import replace

from batchyard.model import hostlist
from batchyard.model.accounts import Catalog, Roster
from batchyard.model.statements import (
    WAIT_BOUNDS,
    JobSize,
    SizeQuery,
    Statement,
    StatementQuery,
    Waits,
    WaitSummary,
)
from batchyard.model.usage import Run, amounts
from batchyard.store import reader
from batchyard.store.usage.book import Book


def statements(book: Book, query: StatementQuery) -> list[Statement]:
    """The cluster at hand comes first. A name that is not known has no statement."""
    names = sorted(book.clusters, key=lambda name: name != book.own_cluster)
    if wanted := {name.lower() for name in query.clusters}:
        names = [name for name in names if "all" in wanted or name.lower() in wanted]
    elif book.own_cluster:
        names = [book.own_cluster]
    return [_statement(book, name, query) for name in names]


def _statement(book: Book, cluster: str, query: StatementQuery) -> Statement:
    catalog, edges = book.catalog(cluster), sorted(query.edges)
    statement = Statement(cluster, *book.span(cluster), {name: id for id, name in catalog.tres})
    if query.roster:
        statement.roster = _roster(book, cluster, catalog)
    if len(edges) < 2:
        return statement
    since, until = edges[0], edges[-1]
    if query.sizes:
        runs = _chosen(book.runs(cluster, since, until), query.sizes)
        statement.sizes = _sizes(runs, query.sizes.tres, since, min(until, book.now))
    else:
        statement.charges = book.series(cluster, edges)
    if query.reservations:
        statement.reservations = book.reservations(cluster, since, until)
    if query.waits:
        statement.waits = _waits(book.runs(cluster, since, until), edges)
    return statement


def _roster(book: Book, cluster: str, catalog: Catalog) -> Roster:
    """Where a cluster has the name of an imported one, its own declarations come last, and so prevail."""
    rows = list(catalog.associations)
    keys = list(catalog.wckeys)
    if not book.live or cluster != book.own_cluster:
        return Roster(rows, keys)
    own = reader.roster(book.live)
    declared = {row.payer for row in own.associations}
    declared_keys = {(key.name, key.user) for key in own.wckeys}
    return Roster(
        [row for row in rows if row.payer not in declared] + own.associations,
        [key for key in keys if (key.name, key.user) not in declared_keys] + own.wckeys,
        own.qos,
    )


def _chosen(runs: Iterator[Run], query: SizeQuery) -> Iterator[Run]:
    if users := set(query.users):
        runs = (run for run in runs if run.user in users or str(run.uid) in users)
    if partitions := set(query.partitions):
        runs = (run for run in runs if run.partition in partitions)
    if gids := set(query.gids):
        runs = (run for run in runs if run.gid in gids)
    if jobs := set(query.jobs):
        runs = (run for run in runs if not jobs.isdisjoint((run.label, str(run.job), str(run.family))))
    if nodes := set(query.nodes):
        touches = lru_cache(4096)(lambda text: not nodes.isdisjoint(hostlist.expand(text)))
        runs = (run for run in runs if run.started and touches(run.nodes))
    return runs


def _sizes(runs: Iterable[Run], tres: str, since: int, until: int) -> list[JobSize]:
    found: dict[tuple[str, str, int], JobSize] = {}
    for run in runs:
        seconds = min(run.until, until) - max(run.started, since)
        if run.suspensions:
            # As in Slurm, a suspension counts here only once it has ended.
            seconds -= replace(run, suspensions=tuple(s for s in run.suspensions if s[1])).suspended(
                since, until
            )
        if run.started and seconds > 0:
            key = (run.account, run.wckey, amounts(run.tres).get(tres, 0))
            size = found.get(key) or found.setdefault(key, JobSize(*key, 0, 0))
            size.jobs += 1
            size.seconds += seconds * size.size
    return list(found.values())


def _waits(runs: Iterable[Run], edges: Sequence[int]) -> WaitSummary:
    periods: list[list[int]] = [[] for _ in edges[1:]]
    partitions: defaultdict[str, list[int]] = defaultdict(list)
    for run in runs:
        if run.started and edges[0] <= run.started < edges[-1]:
            wait = max(run.started - (run.eligible or run.submitted or run.started), 0)
            periods[bisect_right(edges, run.started) - 1].append(wait)
            partitions[run.partition].append(wait)
    every = [wait for waits in periods for wait in waits]
    bins = Counter(bisect_right(WAIT_BOUNDS, wait) for wait in every)
    return WaitSummary(
        _spread(every),
        [_spread(waits) for waits in periods],
        {name: _spread(waits) for name, waits in sorted(partitions.items())},
        [bins[place] for place in range(len(WAIT_BOUNDS) + 1)],
    )


def _spread(waits: list[int]) -> Waits:
    waits.sort()
    count = len(waits)
    return (
        Waits(count, waits[(count - 1) // 2], waits[(9 * count - 1) // 10], waits[-1]) if waits else Waits()
    )
