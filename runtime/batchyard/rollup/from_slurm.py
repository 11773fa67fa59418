"""Copies what has changed in a live slurmdbd database, in a read-only transaction that takes no lock.

`mod_time` has no index and is not set by every change, an administrator's least of all. So the server sums
each block of jobs into a checksum, and only blocks that differ, or have unfinished jobs, are read. It also
packs each row into one JSON value, which the driver passes on several times as fast as thirty columns.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa
from msgspec.structs import replace

from batchyard.model.accounts import Association, Catalog, WCKey
from batchyard.model.usage import NEVER, Run
from batchyard.rollup.cluster import Cluster, Fact
from batchyard.rollup.errors import RollupError
from batchyard.rollup.progress import Progress
from batchyard.rollup.slurm_rows import EventRow, JobRow, Names, ReservationRow, Row, StepRow, SuspendRow
from batchyard.store.usage import schema
from batchyard.store.usage.database import reading
from batchyard.store.usage.own import Key

SCHEMAS = range(11, 17)
"""From Slurm 22.05. Since 14 (23.11) the tree has `lineage` in place of `lft`, and later a job's index may be
a SLUID: 12 bits of the cluster, 42 of milliseconds and 10 of a counter. 17 renames `kill_requid`."""
_LINEAGE = 14
_BLOCK = 1000
_SLUIDS, _SLUID_BLOCK = 2**52, 2**32
"""The least of them, and 70 minutes' worth."""
_BLOCKS_AT_ONCE = 10
_TABLES = {"job": schema.runs, "event": schema.events, "resv": schema.reservations}

SomeRow = TypeVar("SomeRow", bound=Row)


def cluster_names(engine: sa.Engine) -> list[str]:
    with reading(engine) as source:
        _version(source)
        return list(source.scalars(sa.text("SELECT name FROM cluster_table WHERE deleted = 0 ORDER BY name")))


def _version(source: sa.Connection) -> int:
    if not sa.inspect(source).has_table("convert_version_table"):
        raise RollupError(f"{source.engine.url.database} is not slurmdbd's: it has no convert_version_table")
    version = source.scalar(sa.text("SELECT MAX(version) FROM convert_version_table"))
    if version not in SCHEMAS:
        raise RollupError(
            f"slurmdbd's schema has version {version}, and only {SCHEMAS[0]} (Slurm 22.05) to {SCHEMAS[-1]} "
            "(24.11 and later) are known; use --from-sacct instead"
        )
    return int(version)


def _packed(row: type[Row]) -> sa.ColumnElement[Any]:
    return sa.func.json_array(*map(sa.column, row.__struct_fields__))


class _Tables:
    def __init__(self, source: sa.Connection, cluster: str) -> None:
        self._source, self._cluster = source, cluster
        self._oldest: dict[str, tuple[int, int]] = {}

    def select(self, table: str, *columns: Any) -> sa.Select[Any]:
        return sa.select(*columns).select_from(sa.table(f"{self._cluster}_{table}_table"))

    def rows(self, table: str, row: type[SomeRow], *wanted: sa.ColumnElement[bool]) -> list[SomeRow]:
        found = self._source.scalars(self.select(table, _packed(row)).where(*wanted)).all()
        return list(map(msgspec.json.Decoder(row).decode, found))

    def by_job(self, table: str, row: type[Row], wanted: sa.ColumnElement[bool]) -> Mapping[int, list[Any]]:
        grouped, found = defaultdict(list), self.rows(table, row, wanted)
        for each in found:
            grouped[each.job_db_inx].append(each)  # type: ignore[attr-defined]
        return grouped

    def catalog(self) -> Catalog:
        def read(table: str, columns: str, order: str) -> Sequence[Any]:
            query = self.select(table, *map(sa.column, columns.split())).order_by(sa.column(order))
            return self._source.execute(query).all()

        tree = "lineage" if _version(self._source) >= _LINEAGE else "lft"
        associations = read("assoc", "id_assoc acct user parent_acct partition is_def deleted", tree)
        wckeys = read("wckey", "id_wckey wckey_name user is_def deleted", "id_wckey")
        tres = self._source.execute(sa.text("SELECT id, type, name FROM tres_table ORDER BY id"))
        return Catalog(
            tuple(_association(*row) for row in associations),
            tuple(WCKey(*row[:3], *map(bool, row[3:])) for row in wckeys),
            tuple((number, f"{kind}/{name}" if name else kind) for number, kind, name in tres),
        )

    def checksums(self) -> dict[int, int]:
        """By each block's first index. 0 if a job is unfinished: its steps and suspensions change unseen."""
        index = sa.column("job_db_inx", sa.BigInteger)
        block = index - index % sa.case((index < _SLUIDS, _BLOCK), else_=_SLUID_BLOCK)
        text = sa.func.concat_ws("|", *map(sa.column, JobRow.__struct_fields__))
        sums = self.select("job", block.label("block"), sa.func.sum(sa.func.crc32(text)))
        query = sums.add_columns(sa.func.min(sa.column("time_end"))).group_by(sa.text("block"))
        return {int(number): int(total) if end else 0 for number, total, end in self._source.execute(query)}

    def oldest(self, table: str, began: str) -> tuple[int, int]:
        """When the record that finished first began and ended."""
        if table not in self._oldest:
            end = sa.column("time_end", sa.BigInteger)
            query = self.select(table, sa.column(began), end).where(end > 0).order_by(end).limit(1)
            row = self._source.execute(query).first()
            self._oldest[table] = (getattr(row, began), row.time_end) if row else (NEVER, NEVER)
        return self._oldest[table]


def _update(
    cluster: Cluster, tables: _Tables, name: str, found: Mapping[Key, Fact], stored: Mapping[Key, bytes]
) -> None:
    """What slurmdbd has purged stays, and what was deleted there goes.

    A purge takes the oldest. So a record was deleted if one that began and ended before it is still there.
    """
    table, read_at = _TABLES[name], cluster.state.read_at
    cluster.put(table, found, stored)
    for key, fact in cluster.missing(table, stored, found).items():
        began = fact.submitted if isinstance(fact, Run) else fact.started
        ended = fact.ended or (fact.seen if isinstance(fact, Run) else 0)
        first_began, first_ended = tables.oldest(name, "time_submit" if name == "job" else "time_start")
        if began > read_at or (first_began <= began and first_ended <= (ended or read_at)):
            cluster.remove(table, {key: fact})
        elif not ended:
            closed = replace(fact, seen=read_at) if isinstance(fact, Run) else replace(fact, ended=read_at)
            cluster.put(table, {key: closed}, stored)


def copy_slurm(cluster: Cluster, engine: sa.Engine, progress: Progress, since: int | None = None) -> None:
    """With `since`, every job is compared, whatever the checksums say."""
    state, now = cluster.state, int(time.time())
    with reading(engine) as source:
        tables = _Tables(source, state.name)
        catalog, bookings = tables.catalog(), tables.rows("resv", ReservationRow)
        qos = {row.id: row.name for row in source.execute(sa.text("SELECT id, name FROM qos_table"))}
        names = Names(catalog, qos, bookings)
        events = {_event_key(row): names.event(row) for row in tables.rows("event", EventRow)}
        reservations = {(row.id_resv, row.time_start): names.reservation(row) for row in bookings}
        _update(cluster, tables, "event", events, cluster.select(schema.events))
        _update(cluster, tables, "resv", reservations, cluster.select(schema.reservations))
        known = msgspec.msgpack.decode(state.position, type=dict[int, int]) if state.position else {}
        trusted, sums = (
            known if since is None and not _renamed(state.catalog, catalog) else {},
            tables.checksums(),
        )
        blocks = sorted(n for n in sums.keys() | known.keys() if not sums.get(n) or sums[n] != trusted.get(n))
        for done in _copy_blocks(cluster, tables, names, blocks):
            progress(done, len(blocks))
    state.catalog, state.position = msgspec.msgpack.encode(catalog), msgspec.msgpack.encode(sums)
    state.read_at = max(state.read_at, now)


def _signed(index: int) -> int:
    return index - 2**64 if index >> 63 else index


def _event_key(row: EventRow) -> Key:
    return row.time_start, int.from_bytes(blake2b(row.node_name.encode(), digest_size=7).digest())


def _renamed(stored: bytes, catalog: Catalog) -> bool:
    """Whether a user has been renamed, which changes no job's row."""
    before = msgspec.msgpack.decode(stored, type=Catalog).associations if stored else ()
    users = {each.id: each.user for each in catalog.associations}
    return any(users.get(each.id, each.user) != each.user for each in before)


def _copy_blocks(cluster: Cluster, tables: _Tables, names: Names, blocks: list[int]) -> Iterator[int]:
    for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
        ranges = [
            (n, n - 1 + (_BLOCK if n < _SLUIDS else _SLUID_BLOCK))
            for n in blocks[start : start + _BLOCKS_AT_ONCE]
        ]
        wanted = sa.or_(*(sa.column("job_db_inx").between(*ends) for ends in ranges))
        pauses, steps = tables.by_job("suspend", SuspendRow, wanted), tables.by_job("step", StepRow, wanted)
        runs = {
            (_signed(row.job_db_inx), 0): names.run(
                row, pauses.get(row.job_db_inx, ()), steps.get(row.job_db_inx, ())
            )
            for row in tables.rows("job", JobRow, wanted)
        }
        stored: dict[Key, bytes] = {}
        for first, last in ranges:
            stored |= cluster.select(schema.runs, schema.runs.c.serial.between(_signed(first), _signed(last)))
        _update(cluster, tables, "job", runs, stored)
        yield start + len(ranges)


def _association(
    number: int, account: str, user: str, parent: str, partition: str, default: int, deleted: int
) -> Association:
    return Association(number, account, user, parent, "", "", partition, bool(default), bool(deleted))
