"""Archives: Parquet files of old records. One is on disk, read back and compared before its rows go.

Usage itself is never purged, and the days before a purge are never summed again.
"""

import json
import os
import time
from collections.abc import Callable, Iterator
from hashlib import sha256
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
import polars as pl
import sqlalchemy as sa

from batchyard.model.usage import RunStep
from batchyard.rollup.cluster import KINDS, Cluster, hold
from batchyard.rollup.errors import RollupError
from batchyard.store import schema as store_schema
from batchyard.store.database import transaction
from batchyard.store.reader import among
from batchyard.store.usage import own, schema
from batchyard.store.usage.calendar import Calendar

_ROWS_IN_A_FILE = 50_000
_JOBS_AT_ONCE = 200
"""In one transaction on the dispatcher's store, for which its commits wait."""
_LABEL = "batchyard"
_USAGE_TABLES = {table.name: table for table in KINDS}
_STORE_TABLES = {table.name: table for table in (store_schema.jobs, store_schema.steps)}

Rows = list[dict[str, Any]]


def _columns(kind: type[msgspec.Struct]) -> dict[str, Any]:
    nested: dict[str, Callable[[], Any]] = {
        "suspensions": lambda: pl.List(pl.List(pl.Int64)),
        "associations": lambda: pl.List(pl.List(pl.String)),
        "steps": lambda: pl.List(pl.Struct(_columns(RunStep))),
        "kind": lambda: pl.String,
    }
    return {f.name: nested[f.name]() if f.name in nested else f.type for f in msgspec.structs.fields(kind)}


def _plain(value: Any) -> Any:
    if isinstance(value, msgspec.Struct):
        return {name: _plain(each) for name, each in msgspec.structs.asdict(value).items()}
    return list(map(_plain, value)) if isinstance(value, tuple) else value


def _write(folder: Path, cluster: Cluster, table: sa.Table, rows: Rows, columns: dict[str, Any]) -> None:
    """Its name comes from its contents, so a run that is repeated after a crash writes the same file."""
    state, digest = cluster.state, sha256(msgspec.msgpack.encode(rows)).hexdigest()[:16]
    path = folder / f"{quote(state.name, safe='')}.{table.name}.{digest}.parquet"
    label = {"format": 1, "cluster": state.name, "source": state.source, "table": table.name}
    draft = path.with_suffix(f".{os.getpid()}.new")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            pl.DataFrame(rows, columns).write_parquet(file, metadata={_LABEL: json.dumps(label)})
            file.flush()
            os.fsync(file.fileno())
        if pl.read_parquet(draft.read_bytes()).to_dicts() != rows:
            raise RollupError(f"{path} does not read back as it was written, so nothing was purged")
        draft.replace(path)
        os.fsync(descriptor := os.open(folder, os.O_RDONLY))
        os.close(descriptor)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise RollupError(f"cannot write the archive, so nothing was purged: {error}") from None
    finally:
        if draft.exists():
            draft.unlink()


def purge(cluster: Cluster, folder: Path, keep_days: int) -> int:
    """Takes out what ended before a midnight that has been rolled up. Returns the number of runs."""
    state, count = cluster.state, 0
    before = min(int(time.time()) - keep_days * 86400, state.day_mark, state.stale_from or state.day_mark)
    if before <= 0:
        return 0
    state.purged_before = max(
        state.purged_before, Calendar(state.zone, before, before).begin(schema.DAY, before)
    )
    for table, kind in KINDS.items():
        old = table.c.cluster == state.id, table.c.ended < state.purged_before
        query = (
            sa.select(table.c.serial, table.c.part, table.c.record).where(*old).order_by(*table.primary_key)
        )
        decode = msgspec.msgpack.Decoder(kind).decode
        for found in cluster.connection.execute(
            query.execution_options(yield_per=_ROWS_IN_A_FILE)
        ).partitions():
            rows = [
                {"serial": serial, "part": part} | _plain(decode(record)) for serial, part, record in found
            ]
            _write(folder, cluster, table, rows, {"serial": int, "part": int} | _columns(kind))
            count += len(rows) * (table is schema.runs)
        cluster.connection.execute(table.delete().where(*old))
    return count


def purge_store(cluster: Cluster, store: sa.Engine, folder: Path) -> None:
    """The dispatcher's own rows, which sacct shows. A job with an origin stays, since that is for ever."""
    jobs, steps = _STORE_TABLES.values()
    queued = sa.select(store_schema.submissions.c.family)
    old = sa.select(jobs.c.id).where(jobs.c.latest, jobs.c.ended.between(1, cluster.state.purged_before - 1))
    old = old.where(jobs.c.origin.is_(None), jobs.c.family.not_in(queued))
    while True:
        with transaction(store) as connection:
            ids = connection.scalars(old.order_by(jobs.c.id).limit(_ROWS_IN_A_FILE)).all()
            found = {
                table: connection.execute(table.select().where(among(key, ids)).order_by(*table.primary_key))
                .mappings()
                .all()
                for table, key in ((jobs, jobs.c.id), (steps, steps.c.job))
            }
        if not ids:
            return
        for table, rows in found.items():
            columns = {str(column.name): column.type.python_type for column in table.c}
            _write(
                folder,
                cluster,
                table,
                [dict(zip(columns, row.values(), strict=True)) for row in rows],
                columns,
            )
        for batch in _batches(ids):
            with transaction(store, write=True) as connection:
                connection.execute(jobs.delete().where(among(jobs.c.id, batch)))
                connection.execute(steps.delete().where(among(steps.c.job, batch)))


def _batches(items: Any) -> Iterator[Any]:
    """With pauses, since SQLite gives its lock to whoever asks while it is free."""
    for start in range(0, len(items), _JOBS_AT_ONCE):
        yield items[start : start + _JOBS_AT_ONCE]
        time.sleep(0.02)


def load(engine: sa.Engine, store: sa.Engine | None, path: Path) -> int:
    """A file, or a folder of them. Records that are there already stay. Returns how many it read."""
    files = sorted(path.glob("*.parquet")) if path.is_dir() else [path]
    if not files:
        raise RollupError(f"{path} has no archives")
    count = 0
    for file in files:
        try:
            content = file.read_bytes()
            label, rows = (
                json.loads(pl.read_parquet_metadata(content)[_LABEL]),
                pl.read_parquet(content).to_dicts(),
            )
            if label["format"] != 1:
                raise RollupError(f"{file} was written by a newer Batchyard")
            if label["table"] in _USAGE_TABLES:
                with hold(engine, label["cluster"], label["source"]) as cluster:
                    _load_usage(cluster, _USAGE_TABLES[label["table"]], rows)
                count += len(rows)
            elif store:
                _load_store(store, label["cluster"], _STORE_TABLES[label["table"]], rows)
        except OSError as error:
            raise RollupError(f"cannot read {file}: {error.strerror or error}") from None
        except (pl.exceptions.PolarsError, KeyError, ValueError, TypeError):
            raise RollupError(f"{file} is damaged, or is not one of Batchyard's archives") from None
    return count


def _load_usage(cluster: Cluster, table: sa.Table, rows: Rows) -> None:
    def build(kind: type[msgspec.Struct], row: dict[str, Any]) -> list[Any]:
        row = row | {"steps": [build(RunStep, step) for step in row.get("steps", ())]}
        return [row[name] for name in kind.__struct_fields__ if name in row]

    facts = {
        (row["serial"], row["part"]): msgspec.convert(build(KINDS[table], row), KINDS[table]) for row in rows
    }
    stored = cluster.stored(table, facts)
    cluster.put(table, {key: fact for key, fact in facts.items() if key not in stored}, {}, archived=True)
    cluster.state.read_at = max([cluster.state.read_at, *(fact.ended for fact in facts.values())])


def _load_store(store: sa.Engine, name: str, table: sa.Table, rows: Rows) -> None:
    keys = list(table.primary_key)
    for batch in _batches(rows):
        with transaction(store, write=True) as connection:
            if own.cluster_name(connection) != name:
                return
            # An id that the dispatcher has yet to give out is not one of this store's.
            given_out = connection.execute(sa.select(store_schema.control.c.next_job_id)).scalar_one()
            ids = [row[keys[0].name] for row in batch]
            present = set(map(tuple, connection.execute(sa.select(*keys).where(among(keys[0], ids)))))
            fresh = [row for row in batch if tuple(row[key.name] for key in keys) not in present]
            if fresh := [row for row in fresh if row[keys[0].name] < given_out]:
                connection.execute(table.insert(), fresh)
