"""Reads the store: the dispatcher's state at its start, and the history of jobs."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from msgspec.msgpack import Decoder, encode

from batchyard.model.accounts import Association, Roster, WCKey
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.filters import JobFilter, RefSet
from batchyard.model.job import Job, JobState, Script
from batchyard.model.limits import MAX_HISTORY_ROWS
from batchyard.model.node import Node
from batchyard.model.qos import Consumption, Qos
from batchyard.model.reservation import Reservation
from batchyard.model.step import Step, TaskLaunch
from batchyard.store import schema
from batchyard.store.database import transaction
from batchyard.store.records import PartitionOverride, Receipt, Snapshot
from batchyard.store.schema import jobs, steps

_job = Decoder(Job).decode
_step = Decoder(Step).decode
_script: Decoder[Script | None] = Decoder(Script | None)


def among(column: sa.ColumnElement[Any], numbers: Iterable[int]) -> sa.ColumnElement[bool]:
    # Written into the statement, since there may be more than a database takes as parameters.
    return column.in_(sa.bindparam(None, sorted(set(numbers)), expanding=True, literal_execute=True))


def _steps_of(connection: sa.Connection, rows: list[Job]) -> list[Step]:
    attempts = {(job.id, job.attempt) for job in rows if job.started}
    query = sa.select(steps).where(among(steps.c.job, (job for job, _ in attempts)))
    found = connection.execute(query.order_by(*steps.primary_key))
    return [_step(row.record) for row in found if (row.job, row.attempt) in attempts]


def load(engine: sa.Engine, epoch: int) -> Snapshot:
    with transaction(engine) as connection:
        run = connection.execute
        control = run(sa.select(schema.control)).one()
        held = sa.select(jobs.c.record).where(
            jobs.c.latest, jobs.c.family.in_(sa.select(schema.submissions.c.family))
        )
        rows = [_job(record) for record in connection.scalars(held.order_by(jobs.c.id))]
        launch, receipts = Decoder(TaskLaunch).decode, sa.select(schema.receipts).order_by("serial")
        states = {row.kind: row.state for row in run(sa.select(schema.plugin_states))}
        booked, overrides = schema.reservations.c, run(sa.select(schema.partition_overrides)).all()
        current = connection.scalars(sa.select(booked.record).where(booked.current).order_by(booked.id)).all()
        event = schema.node_events.c
        cluster_tres = sa.select(event.other_tres).where(event.node == "").order_by(event.id.desc()).limit(1)
        return Snapshot(
            epoch,
            control.secret,
            control.next_job_id,
            rows,
            {row.family: _script.decode(row.script) for row in run(sa.select(schema.submissions))},
            [step for step in _steps_of(connection, [j for j in rows if j.active]) if step.busy_nodes],
            {(row.job, row.attempt, row.step): launch(row.launch) for row in run(sa.select(schema.launches))},
            [Decoder(Node).decode(row.record) for row in run(sa.select(schema.nodes))],
            [Decoder(Receipt).decode(row.record) for row in run(receipts)],
            states.get("switch"),
            roster(connection),
            reservations=[*map(Decoder(Reservation).decode, current)],
            last_reservation_id=connection.scalar(sa.select(sa.func.max(booked.id))) or 0,
            partition_overrides={
                row.name: Decoder(PartitionOverride).decode(row.record) for row in overrides
            },
            cluster_tres=connection.scalar(cluster_tres) or "",
            audited_settings=states.get("audit"),
            consumption=[
                *map(Decoder(Consumption).decode, connection.scalars(sa.select(schema.consumption.c.record)))
            ],
        )


def roster(connection: sa.Connection) -> Roster:
    def rows(table: sa.Table, kind: type[Any]) -> list[Any]:
        return [
            *map(Decoder(kind).decode, connection.scalars(sa.select(table.c.record).order_by(table.c.id)))
        ]

    # A report may read the store before a dispatcher of this release has opened it.
    qos = rows(schema.qos, Qos) if sa.inspect(connection).has_table(schema.qos.name) else []
    return Roster(rows(schema.associations, Association), rows(schema.wckeys, WCKey), qos).with_root()


def history(
    engine: sa.Engine, wanted: JobFilter, since: int, until: int | None, *, duplicates: bool, with_steps: bool
) -> tuple[list[Job], list[Step]]:
    found = encoded_history(engine, wanted, since, until, duplicates=duplicates, with_steps=with_steps)
    return [*map(_job, found[0])], [*map(_step, found[1])]


def encoded_history(
    engine: sa.Engine, wanted: JobFilter, since: int, until: int | None, *, duplicates: bool, with_steps: bool
) -> tuple[list[bytes], list[bytes]]:
    """Jobs and all their steps as they are stored, which is also how they are sent."""
    may_have_paused = JobState.SUSPENDED in wanted.states and _records_suspensions(engine)
    conditions = _in_period(wanted.states, since, until, may_have_paused)
    if not duplicates:
        conditions.append(jobs.c.latest)
    if wanted.refs:
        ids = [ref.id for ref in wanted.refs]
        conditions.append(among(jobs.c.id, ids) | among(jobs.c.family, ids))
    for name in "uid", "gid", "name", "account", "wckey", "origin":
        if values := getattr(wanted, f"{name}s"):
            conditions.append(jobs.c[name].in_(values))
    if wanted.partitions:
        lists = _lists_with(engine, wanted.partitions, conditions)
        conditions.append(jobs.c.partition.in_([*wanted.partitions, *lists]))
    of_jobs = sa.select(jobs.c.id, jobs.c.segment, jobs.c.record).where(*conditions)
    of_steps = sa.select(steps.c.record).where(steps.c.job.in_(sa.select(jobs.c.id).where(*conditions)))
    with transaction(engine) as connection:
        records = _fetch(connection, of_jobs)
        step_records = _fetch(connection, of_steps.order_by(*steps.primary_key)) if with_steps else []
    # Sorted here, since asking for an order would make the database pass over its other indexes.
    rows = [record for _, _, record in sorted(records)]
    if wanted.nodes or any(ref.tasks for ref in wanted.refs):
        parts = map(RefSet(wanted.refs).narrow, map(_job, rows)) if wanted.refs else map(_job, rows)
        rows = [*map(encode, JobFilter(nodes=wanted.nodes).sieve()(filter(None, parts)))]
    return rows, [record for (record,) in step_records]


def _lists_with(
    engine: sa.Engine, partitions: tuple[str, ...], conditions: list[sa.ColumnElement[bool]]
) -> list[str]:
    """A job that has not started is stored with all the partitions that it names."""
    query = sa.select(jobs.c.partition).where(jobs.c.partition.contains(","), *conditions).distinct()
    with transaction(engine) as connection:
        return [text for text in connection.scalars(query) if set(text.split(",")).intersection(partitions)]


def _fetch(connection: sa.Connection, query: sa.Select[Any]) -> list[Any]:
    with connection.execute(query.limit(MAX_HISTORY_ROWS + 1)) as result:
        rows: list[Any] = list(result.cursor.fetchall())
    if len(rows) > MAX_HISTORY_ROWS:
        raise RequestError(
            ErrorCode.TOO_LARGE, f"over {MAX_HISTORY_ROWS} records match; ask for a shorter period"
        )
    return rows


def _records_suspensions(engine: sa.Engine) -> bool:
    """Not until a dispatcher of this release has opened it."""
    with transaction(engine) as connection:
        return sa.inspect(connection).has_table(schema.suspensions.name)


def _in_period(
    states: tuple[JobState, ...], since: int, until: int | None, may_have_paused: bool
) -> list[sa.ColumnElement[bool]]:
    def by_then(time: sa.ColumnElement[int]) -> sa.ColumnElement[bool]:
        return sa.true() if until is None else time <= until

    def in_state(state: JobState) -> sa.ColumnElement[bool]:
        if state is JobState.PENDING:
            return (jobs.c.started == 0) | (jobs.c.started > since)
        if state is JobState.RUNNING:
            return (jobs.c.started > 0) & by_then(jobs.c.started)
        if state is JobState.SUSPENDED and may_have_paused:
            paused = schema.suspensions.c
            lasting = (paused.ended == 0) | (paused.ended >= since)
            within = (paused.ended == 0) | (paused.ended >= jobs.c.started)
            during = (paused.job == jobs.c.id) & lasting & within & by_then(paused.started)
            before_end = (jobs.c.ended == 0) | (paused.started <= jobs.c.ended)
            return (jobs.c.started > 0) & sa.exists().where(during, before_end)
        return (jobs.c.state == state.value) & by_then(jobs.c.ended)

    conditions = [by_then(jobs.c.submitted)]
    if since:
        conditions.append((jobs.c.ended == 0) | (jobs.c.ended >= since))
    if states:
        conditions.append(sa.or_(*map(in_state, set(states))))
    return conditions
