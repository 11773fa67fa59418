"""Reads the store: the dispatcher's state at its start, and the history of jobs."""

from collections.abc import Iterable
from typing import Any

import sqlalchemy as sa
from msgspec.msgpack import Decoder

from batchyard.model.accounts import Association, Roster, WCKey
from batchyard.model.filters import JobFilter, RefSet
from batchyard.model.job import Job, JobState, Script
from batchyard.model.node import Node
from batchyard.model.step import Step, TaskLaunch
from batchyard.store import schema
from batchyard.store.database import transaction
from batchyard.store.records import Receipt, Snapshot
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
            {row.kind: row.state for row in run(sa.select(schema.plugin_states))}.get("switch"),
            roster(connection),
        )


def roster(connection: sa.Connection) -> Roster:
    rows, keys = (
        connection.scalars(sa.select(table.c.record).order_by(table.c.id)).all()
        for table in (schema.associations, schema.wckeys)
    )
    return Roster([*map(Decoder(Association).decode, rows)], [*map(Decoder(WCKey).decode, keys)]).with_root()


def history(
    engine: sa.Engine, wanted: JobFilter, since: int, until: int | None, *, duplicates: bool, with_steps: bool
) -> tuple[list[Job], list[Step]]:
    query = sa.select(jobs.c.record).where(*_in_period(wanted.states, since, until))
    if not duplicates:
        query = query.where(jobs.c.latest)
    if wanted.refs:
        ids = [ref.id for ref in wanted.refs]
        query = query.where(among(jobs.c.id, ids) | among(jobs.c.family, ids))
    for name in "uid", "gid", "name", "partition", "account", "wckey", "origin":
        if values := getattr(wanted, f"{name}s"):
            query = query.where(jobs.c[name].in_(values))
    with transaction(engine) as connection:
        rows = [_job(record) for record in connection.scalars(query)]
        rows.sort(key=lambda job: (job.id, job.segment))
        if wanted.refs:
            rows = [part for part in map(RefSet(wanted.refs).narrow, rows) if part]
        if nodes := set(wanted.nodes):
            rows = [job for job in rows if not nodes.isdisjoint(job.nodes)]
        return rows, _steps_of(connection, rows) if with_steps else []


def _in_period(states: tuple[JobState, ...], since: int, until: int | None) -> list[sa.ColumnElement[bool]]:
    def by_then(time: sa.ColumnElement[int]) -> sa.ColumnElement[bool]:
        return sa.true() if until is None else time <= until

    def in_state(state: JobState) -> sa.ColumnElement[bool]:
        if state is JobState.PENDING:
            return (jobs.c.started == 0) | (jobs.c.started > since)
        if state is JobState.RUNNING:
            return (jobs.c.started > 0) & by_then(jobs.c.started)
        return (jobs.c.state == state.value) & by_then(jobs.c.ended)

    conditions = [by_then(jobs.c.submitted)]
    if since:
        conditions.append((jobs.c.ended == 0) | (jobs.c.ended >= since))
    if states:
        conditions.append(sa.or_(*map(in_state, set(states))))
    return conditions
