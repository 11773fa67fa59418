import os

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from batchyard.model.filters import JobFilter
from batchyard.model.job import Job, JobRef, JobSpec, JobState
from batchyard.model.process import Identity
from batchyard.model.resources import Totals
from batchyard.store import reader, schema
from batchyard.store.database import StoreError, UnusableStore, migrate, open_engine
from batchyard.store.records import Changes
from batchyard.store.term import TAKEOVER_SECONDS, Claimant, Deposed, resign
from batchyard.store.writer import Writer


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path}/store.db"


@pytest.fixture
def engine(database_url):
    engine = open_engine(database_url)
    migrate(engine)
    yield engine
    engine.dispose()


@pytest.fixture
def writer(engine):
    writer = Writer(engine, Claimant(engine).try_to_take(0))
    yield writer
    writer.close()


def job(id, name="job", **fields):
    return Job(id, Identity(1, 1, "u", "g"), JobSpec(name, "/"), True, Totals(), 100, **fields)


def save(writer, *jobs):
    changes = Changes(jobs={each.id: each for each in jobs}, submitted={each.id: None for each in jobs})
    writer.commit(writer.prepare(changes), max(each.id for each in jobs) + 1)


def found(engine, since=0, until=None, **wanted):
    rows, _ = reader.history(engine, JobFilter(**wanted), since, until, duplicates=False, with_steps=True)
    return [row.id for row in rows]


def test_the_migrations_build_the_schema(engine):
    migrate(engine)
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_store_from_a_newer_release_is_refused(engine):
    with engine.begin() as connection:
        connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(UnusableStore, match="newer Batchyard"):
        migrate(engine)


def test_the_term_passes_only_once_renewals_stop_and_the_old_holder_then_cannot_write(engine, writer):
    standby = Claimant(engine)
    for second in range(20):
        save(writer, job(1))
        assert standby.try_to_take(second) is None
    assert standby.try_to_take(19 + TAKEOVER_SECONDS) == 2
    with pytest.raises(Deposed):
        save(writer, job(2))
    snapshot = reader.load(engine, 2)
    assert ([each.id for each in snapshot.jobs], snapshot.next_job_id) == ([1], 2)


def test_the_term_passes_at_once_from_a_holder_that_is_dead_or_has_resigned(engine, database_url):
    if not (child := os.fork()):
        os._exit(Claimant(open_engine(database_url)).try_to_take(0))
    assert os.waitpid(child, 0)[1] >> 8 == 1
    assert Claimant(engine).try_to_take(0) == 2
    resign(engine, 2)
    assert Claimant(engine).try_to_take(0) == 3


def test_a_commit_is_whole_or_nothing_and_the_next_one_works(engine, writer):
    prepared = writer.prepare(Changes(jobs={1: job(1)}))
    with pytest.raises(StoreError):
        writer.commit([*prepared, ("DELETE FROM no_such_table", [()])], 2)
    assert (found(engine), reader.load(engine, 1).next_job_id) == ([], 1)
    writer.commit(prepared, 2)
    assert found(engine) == [1]


def test_history_by_period_and_state(engine, writer):
    done = job(1, state=JobState.COMPLETED, started=200, ended=300)
    save(writer, done, job(2, state=JobState.RUNNING, started=400), job(3, "it's"))
    assert found(engine, since=350) == [2, 3]
    assert found(engine, until=50) == []
    assert found(engine, 210, 250, states=(JobState.RUNNING,)) == [1]
    assert found(engine, 210, 250, states=(JobState.PENDING,)) == [2, 3]
    assert found(engine, 210, 250, states=(JobState.COMPLETED,)) == []
    assert found(engine, names=("it's",)) == [3]
    assert found(engine, refs=tuple(JobRef(id) for id in range(2, 70_000))) == [2, 3]


def test_a_retired_job_leaves_memory_and_stays_in_history(engine, writer):
    save(writer, job(1, state=JobState.FAILED, ended=300))
    writer.commit(writer.prepare(Changes(retired=[1])), 2)
    assert (reader.load(engine, 1).jobs, found(engine)) == ([], [1])
