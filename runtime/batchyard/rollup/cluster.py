"""One cluster's part of the usage database, held for writing.

Holding it is one transaction, with the cluster's row locked. So a second daemon waits its turn and then
sees all that the first did, and a killed one leaves nothing half done.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import msgspec
import sqlalchemy as sa

from batchyard.model.usage import NEVER, Event, Reservation, Run, Source
from batchyard.model.zones import local_zone
from batchyard.rollup.errors import RollupError
from batchyard.store.database import StoreError
from batchyard.store.reader import among
from batchyard.store.usage import schema
from batchyard.store.usage.database import reading, writing
from batchyard.store.usage.own import Key

Fact = Run | Event | Reservation
KINDS: dict[sa.Table, type[Fact]] = {schema.runs: Run, schema.events: Event, schema.reservations: Reservation}
_encode = msgspec.msgpack.Encoder().encode


class State(msgspec.Struct):
    """Its row of `usage_clusters`."""

    id: int
    name: str
    source: str
    zone: str
    hour_mark: int
    day_mark: int
    month_mark: int
    read_at: int
    rolled_until: int
    stale_from: int
    purged_before: int
    catalog: bytes
    position: bytes


def known_clusters(engine: sa.Engine) -> list[tuple[str, Source]]:
    with reading(engine) as connection:
        query = sa.select(schema.clusters.c.name, schema.clusters.c.source).order_by("id")
        return [(name, source) for name, source in connection.execute(query)]


def _register(engine: sa.Engine, name: str, source: Source) -> None:
    known = known_clusters(engine)
    if (name, source) in known:
        return
    for other in (each for named, each in known if named == name and "batchyard" not in (each, source)):
        raise RollupError(f"it was imported from {other} before, and {source} would charge its jobs again")
    try:
        with writing(engine) as connection:
            connection.execute(schema.clusters.insert().values(name=name, source=source, zone=local_zone()))
    except StoreError:
        if (name, source) not in known_clusters(engine):  # or else another daemon was quicker
            raise


@contextmanager
def hold(engine: sa.Engine, name: str, source: Source) -> Iterator["Cluster"]:
    _register(engine, name, source)
    table = schema.clusters
    with writing(engine) as connection:
        query = sa.select(table).where(table.c.name == name, table.c.source == source).with_for_update()
        before = connection.execute(query).one()._asdict()
        cluster = Cluster(connection, State(**before))
        yield cluster
        after = msgspec.structs.asdict(cluster.state)
        if changed := {key: value for key, value in after.items() if value != before[key]}:
            connection.execute(table.update().where(table.c.id == before["id"]).values(changed))


class Cluster:
    def __init__(self, connection: sa.Connection, state: State) -> None:
        self.connection, self.state = connection, state
        self.changed_runs = self.purged_runs = 0

    def select(self, table: sa.Table, *wanted: sa.ColumnElement[bool]) -> dict[Key, bytes]:
        query = sa.select(table.c.serial, table.c.part, table.c.record)
        rows = self.connection.execute(query.where(table.c.cluster == self.state.id, *wanted))
        return {(serial, part): record for serial, part, record in rows}

    def stored(self, table: sa.Table, keys: Collection[Key]) -> dict[Key, bytes]:
        return self.select(table, among(table.c.serial, (serial for serial, _ in keys))) if keys else {}

    def put(
        self, table: sa.Table, new: Mapping[Key, Fact], old: Mapping[Key, bytes], *, archived: bool = False
    ) -> None:
        """`old` has what is stored under those keys. What has been purged comes back only from an archive."""
        state, rows, replaced = self.state, [], []
        for key, fact in new.items():
            before, record = old.get(key), _encode(fact)
            if before == record:
                continue
            if isinstance(fact, Run):
                began = fact.submitted or fact.eligible or fact.started
                row: tuple[Any, ...] = (state.id, *key, began, fact.until, record, fact.job, fact.family)
            else:
                row = (state.id, *key, fact.started, fact.ended or NEVER, record)
            if before is not None:
                replaced.append(key)
                self._spoil(first_difference(msgspec.msgpack.decode(before, type=type(fact)), fact))
            elif row[4] < state.purged_before and not archived:
                self.purged_runs += table is schema.runs
                continue
            elif row[4] >= state.purged_before and (not state.stale_from or row[3] < state.stale_from):
                self._spoil(first_difference(None, fact))
            rows.append(row)
        self._delete(table, replaced)
        self.insert(table, rows)
        self.changed_runs += len(rows) * (table is schema.runs)

    @staticmethod
    def missing(table: sa.Table, stored: Mapping[Key, bytes], found: Collection[Key]) -> dict[Key, Fact]:
        decode = msgspec.msgpack.Decoder(KINDS[table]).decode
        return {key: decode(record) for key, record in stored.items() if key not in found}

    def remove(self, table: sa.Table, gone: Mapping[Key, Fact]) -> None:
        for fact in gone.values():
            self._spoil(first_difference(None, fact))
        self._delete(table, gone)
        self.changed_runs += len(gone) * (table is schema.runs)

    def insert(self, table: sa.Table, rows: list[tuple[Any, ...]]) -> None:
        # Tuples, since SQLAlchemy's work for each row would exceed the database's.
        if rows:
            self.connection.exec_driver_sql(str(table.insert().compile(self.connection)), rows)

    def _delete(self, table: sa.Table, keys: Collection[Key]) -> None:
        if keys:
            wanted = (column == sa.bindparam(column.name) for column in table.primary_key)
            rows = [{"cluster": self.state.id, "serial": serial, "part": part} for serial, part in keys]
            self.connection.execute(table.delete().where(*wanted), rows)

    def _spoil(self, time: int) -> None:
        if time < (self.state.stale_from or NEVER):
            self.state.stale_from = max(time, 1)


def _effects(fact: Fact | None) -> list[tuple[int, int, Any]]:
    """The intervals in which it counts, each with all that decides how."""
    if fact is None or (isinstance(fact, Run) and not fact.eligible):
        return []
    if not isinstance(fact, Run):
        return [(fact.started, fact.ended or NEVER, msgspec.structs.replace(fact, ended=0))]
    effects = [(fact.eligible, fact.started or fact.until, (fact.waiting_cpus, fact.reservation))]
    if fact.started:
        holder = fact.account, fact.user, fact.association_partition, fact.wckey
        # Energy is divided by the run's length.
        terms: Any = holder, fact.tres, fact.nodes, fact.reservation, "energy=" in fact.tres and fact.until
        effects += [(fact.started, fact.until, terms)]
        effects += [(start, end or NEVER, terms) for start, end in fact.suspensions]
    return effects


def first_difference(old: Fact | None, new: Fact) -> int:
    """The earliest time whose usage the change affects, or NEVER. A long job's end spoils only that hour."""
    before, after, times = _effects(old), _effects(new), [NEVER]
    for (start, end, terms), (new_start, new_end, new_terms) in zip(before, after, strict=False):
        if (start, terms) != (new_start, new_terms):
            times += start, new_start
        elif end != new_end:
            times.append(max(min(end, new_end), start))
    return min(times + [start for start, _, _ in before[len(after) :] + after[len(before) :]])
