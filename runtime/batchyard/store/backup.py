"""Backups: a SQLite file with the tables of the store and of usage, whichever database they are in."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import sqlalchemy as sa
from msgspec.structs import replace

from batchyard.model.audit import Entry
from batchyard.model.job import JobState, Reason
from batchyard.store import reader, schema
from batchyard.store.database import UnusableStore, migrate, open_engine, transaction
from batchyard.store.records import Changes
from batchyard.store.tables import copy_tables
from batchyard.store.term import Claimant
from batchyard.store.usage.backup import restore_usage, save_usage
from batchyard.store.usage.database import Databases
from batchyard.store.writer import Writer

_LEAST_ID_GAP = 100_000


@contextmanager
def _scratch(folder: Path | None, copy_of: Path | None = None) -> Iterator[tuple[sa.Engine, Path]]:
    with tempfile.TemporaryDirectory(dir=folder) as private:
        path = Path(private, "store.db")
        path.touch(0o600)
        if copy_of:
            shutil.copyfile(copy_of, path)
        engine = open_engine(sa.URL.create("sqlite", database=str(path)))
        try:
            yield engine, path
        finally:
            engine.dispose()


def back_up(engine: sa.Engine, path: Path) -> None:
    """One moment of the store, which may be in use. The file is private, and appears whole."""
    with _scratch(path.parent) as (copy, draft):
        migrate(copy)
        # Usage first: the next rollup then catches up with the store, which it could not unwind.
        with closing(Databases(engine)) as databases:
            save_usage(databases, copy)
        with transaction(engine) as source, transaction(copy, write=True) as target:
            copy_tables(schema.metadata, source, target)
        copy.dispose()
        os.replace(draft, path)


def restore(engine: sa.Engine, path: Path, next_job_id: int = 0) -> int:
    """Replaces the store's contents, and returns the next job id. Raises UnusableStore if it is in use.

    Any job of the backup's queue may have run since, so all are held. Ids move on past those of the store
    that is replaced or, in case that is not the one that was lost, by as many again as were ever used.
    """
    with _scratch(None, path) as (backup, _):
        with transaction(backup) as connection:
            if not sa.inspect(connection).has_table(schema.control.name):
                raise UnusableStore(f"{path} is not a backup of a Batchyard store")
        migrate(backup)
        migrate(engine)
        epoch = Claimant(engine).take_unless_in_use()
        with transaction(engine) as connection:
            replaced_next_id = connection.execute(sa.select(schema.control.c.next_job_id)).scalar_one()
        # Nodes obey no epoch below the lost store's, which cannot have outrun the clock.
        next_job_id = _hold_queue(
            backup, max(epoch + 1, int(time.time())), max(next_job_id, replaced_next_id)
        )
        with closing(Databases(engine)) as databases:
            restore_usage(databases, backup)
        with transaction(backup) as source, transaction(engine, write=True) as target:
            copy_tables(schema.metadata, source, target)
    return next_job_id


def _hold_queue(backup: sa.Engine, epoch: int, least_next_id: int) -> int:
    snapshot, changes, now = reader.load(backup, epoch), Changes(), int(time.time())
    for job in snapshot.jobs:
        if job.completing or (job.active and not job.batch):
            state = job.state if job.completing else JobState.CANCELLED
            job = replace(job, state=state, ended=job.ended or now, completing=False, requeue_after=False)
        elif job.active:
            job = replace(job, state=JobState.PENDING, hold=job.hold or Reason.HELD_ADMIN, allocation=())
            job.started = job.resized = 0
            job.forget_interruptions()
        changes.jobs[job.id] = replace(job, busy_nodes=(), dropped=(), configuring=False, switch_data=b"")
    changes.nodes = {node.name: replace(node, restored=True) for node in snapshot.nodes}
    steps = schema.steps.c
    with transaction(backup, write=True) as connection:
        connection.execute(schema.control.update().values(epoch=epoch, holder=""))
        connection.execute(schema.launches.delete())
        paused = schema.suspensions
        for job in (job for job in snapshot.jobs if job.under_way and job.batch and job.suspended_at):
            connection.execute(paused.delete().where(paused.c.job == job.id, paused.c.attempt == job.attempt))
        for step in snapshot.steps:
            key = (steps.job == step.job, steps.attempt == step.attempt, steps.step == step.id)
            connection.execute(schema.steps.delete().where(*key))
    next_job_id = max(least_next_id, snapshot.next_job_id + max(snapshot.next_job_id, _LEAST_ID_GAP))
    changes.audit.append(Entry(now, "restore", details={"next_job_id": next_job_id}))
    writer = Writer(backup, epoch)
    writer.commit(writer.prepare(changes), next_job_id)
    writer.close()
    return next_job_id
