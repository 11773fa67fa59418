import os

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext

from batchyard.model.errors import RequestError
from batchyard.model.filters import JobFilter
from batchyard.model.job import Job, JobRef, JobSpec, JobState, Reason
from batchyard.model.process import Identity
from batchyard.model.reservation import Reservation
from batchyard.model.resources import Totals
from batchyard.store import migrations, reader, schema
from batchyard.store.backup import back_up, restore
from batchyard.store.database import StoreError, UnusableStore, migrate, open_engine, transaction
from batchyard.store.records import Changes, NodeEvent, PartitionOverride
from batchyard.store.term import TAKEOVER_SECONDS, Claimant, Deposed, resign
from batchyard.store.usage import own
from batchyard.store.writer import Writer, _job_row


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


def test_a_store_from_before_reservations_is_read_and_then_takes_them(database_url):
    engine, config, old = open_engine(database_url), Config(), job(1, state=JobState.RUNNING, started=200)
    config.set_main_option("script_location", migrations.__path__[0])
    with transaction(engine, write=True) as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0001")
        connection.execute(schema.jobs.insert().values(_job_row(old, True)))
        assert list(own.bookings(connection, 0)) == []
    assert found(engine, states=(JobState.RUNNING, JobState.SUSPENDED)) == [1]
    migrate(engine)
    writer, drained = (
        Writer(engine, Claimant(engine).try_to_take(0)),
        {"main": PartitionOverride("DRAIN", "UP")},
    )
    booked = Reservation(4, "r", 10, 20, ("n1",), Totals(1, 8))
    changes = Changes(
        reservations={(4, 0): (booked, True)}, suspensions={(1, 0, 300): 400}, partition_overrides=drained
    )
    writer.commit(writer.prepare(changes), 2)
    loaded = reader.load(engine, 1)
    assert (loaded.reservations, loaded.last_reservation_id, loaded.partition_overrides) == (
        [booked],
        4,
        drained,
    )
    assert [found(engine, at, at, states=(JobState.SUSPENDED,)) for at in (250, 350, 450)] == [[], [1], []]
    writer.close()
    engine.dispose()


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


def test_too_long_a_history_is_refused(engine, writer, monkeypatch):
    save(writer, job(1), job(2), job(3))
    monkeypatch.setattr(reader, "MAX_HISTORY_ROWS", 2)
    assert found(engine, refs=(JobRef(1), JobRef(3))) == [1, 3]
    with pytest.raises(RequestError, match="shorter period"):
        found(engine)


def test_a_retired_job_leaves_memory_and_stays_in_history(engine, writer):
    save(writer, job(1, state=JobState.FAILED, ended=300))
    writer.commit(writer.prepare(Changes(retired=[1])), 2)
    assert (reader.load(engine, 1).jobs, found(engine)) == ([], [1])


def test_a_restore_holds_the_queue_and_moves_ids_and_the_epoch_on(engine, writer, tmp_path):
    save(
        writer, job(1, state=JobState.FAILED, ended=300), job(2, state=JobState.RUNNING, started=200), job(3)
    )
    event = Changes(node_events=[NodeEvent(1, "n1", "up", "", 1, 1, 0)])
    writer.commit(writer.prepare(event), 4)
    back_up(engine, tmp_path / "backup")
    assert (tmp_path / "backup").stat().st_mode & 0o077 == 0
    save(writer, job(500_000))
    resign(engine, 1)
    assert restore(engine, tmp_path / "backup") == 500_001
    epoch = Claimant(engine).try_to_take(0)
    held = (JobState.PENDING, Reason.HELD_ADMIN)
    assert [(each.state, each.hold) for each in reader.load(engine, epoch).jobs] == [
        ("FAILED", None),
        held,
        held,
    ]
    with pytest.raises(Deposed):
        save(writer, job(4))
    successor = Writer(engine, epoch)
    successor.commit(successor.prepare(event), 500_001)
    successor.close()


def test_a_file_that_is_no_backup_replaces_nothing(engine, writer, tmp_path):
    save(writer, job(1))
    for content in b"", b"not a database" * 100:
        (tmp_path / "backup").write_bytes(content)
        with pytest.raises((UnusableStore, StoreError), match="not a"):
            restore(engine, tmp_path / "backup")
    assert found(engine) == [1]


@pytest.mark.postgres
def test_a_holder_paused_within_a_commit_does_not_keep_its_successor_out(postgres):
    engine = open_engine(postgres.new_database())
    migrate(engine)
    standby = Claimant(engine)
    assert Claimant(engine).try_to_take(0) == 1
    paused = engine.connect()
    paused.execute(schema.control.update().values(next_job_id=7))
    assert (standby.try_to_take(0), standby.try_to_take(TAKEOVER_SECONDS)) == (None, 2)
    with pytest.raises(sa.exc.DBAPIError):
        paused.commit()
    engine.dispose()


@pytest.mark.postgres
def test_commits_fail_while_the_server_is_down_and_none_is_lost(postgres):
    engine = open_engine(postgres.new_database())
    migrate(engine)
    writer = Writer(engine, Claimant(engine).try_to_take(0))
    save(writer, job(1))
    postgres.crash()
    for _ in range(2):
        with pytest.raises(StoreError):
            save(writer, job(2))
    postgres.start()
    save(writer, job(3))
    assert found(engine) == [1, 3]
    writer.close()
    engine.dispose()
