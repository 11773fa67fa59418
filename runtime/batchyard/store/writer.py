"""Commits the dispatcher's changes, in one transaction that also proves and renews its term.

`prepare` copies the changes on the event loop, and `commit` runs in a thread. Statements are compiled once
and given tuples, since SQLAlchemy's work per row would otherwise exceed the database's.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from batchyard.model.audit import Entry
from batchyard.model.job import Job
from batchyard.model.printable import printable
from batchyard.model.resources import total
from batchyard.store import schema
from batchyard.store.database import is_sqlite, store_errors
from batchyard.store.records import Changes, NodeEvent
from batchyard.store.term import Deposed

_encode = msgspec.msgpack.Encoder().encode
_PROBE_BYTES = 256 << 10

Prepared = list[tuple[str, list[tuple[Any, ...]]]]


def _job_row(job: Job, latest: bool) -> tuple[Any, ...]:
    spec, held = job.spec, total(job.allocation)
    return (
        job.id, job.segment, latest, job.family, job.owner.uid, job.owner.gid,
        spec.name, job.shown_partition, spec.account, spec.wckey, spec.origin or None, job.state.value,
        job.submitted, job.eligible, job.resized or job.started, job.ended,
        held.nodes, held.cpus, held.memory, held.gpus, _encode(job),
    )  # fmt: skip


def _audit_row(entry: Entry) -> tuple[Any, ...]:
    return entry.time, entry.kind, printable(entry.user), entry.owner, *entry.job_range, _encode(entry)


class Writer:
    def __init__(self, engine: sa.Engine, epoch: int) -> None:
        self._engine = engine
        self._epoch = epoch
        self._connection: sa.Connection | None = None
        control, value = schema.control, sa.bindparam
        self._renew = self._sql(
            control.update()
            .where(control.c.epoch == value("term"))
            .values(renewals=control.c.renewals + sa.literal_column("1"), next_job_id=value("next"))
        )
        self._put = {table: self._upsert(table) for table in schema.metadata.tables.values()}
        self._drop = {
            table: self._sql(table.delete().where(*(key == value(key.name) for key in table.primary_key)))
            for table in schema.metadata.tables.values()
        }
        self._expire = self._sql(schema.receipts.delete().where(schema.receipts.c.serial <= value("serial")))
        self._log = self._sql(schema.node_events.insert(), NodeEvent.__struct_fields__)
        self._audit = self._sql(schema.audit.insert(), schema.audit.c.keys()[1:])
        self._expire_audit = self._sql(schema.audit.delete().where(schema.audit.c.time < value("before")))

    def _sql(self, statement: sa.ClauseElement, columns: Sequence[str] | None = None) -> str:
        return str(statement.compile(self._engine, column_keys=columns))

    def _upsert(self, table: sa.Table) -> str:
        statement = (sqlite.insert if is_sqlite(self._engine) else postgresql.insert)(table)
        rest = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
        return self._sql(statement.on_conflict_do_update(index_elements=table.primary_key, set_=rest))

    def prepare(self, changes: Changes) -> Prepared:
        """Empty if nothing has changed."""
        put, drop, switch_state = self._put, self._drop, changes.switch_state
        jobs = [_job_row(job, False) for job in changes.closed_rows]
        jobs += [_job_row(job, True) for job in changes.jobs.values()]
        statements: Prepared = [
            (put[schema.jobs], jobs),
            (put[schema.steps], [(*key, _encode(step)) for key, step in changes.steps.items()]),
            (put[schema.submissions], [(key, _encode(script)) for key, script in changes.submitted.items()]),
            (drop[schema.submissions], [(family,) for family in changes.retired]),
            (put[schema.launches], [(*key, _encode(launch)) for key, launch in changes.launched.items()]),
            (drop[schema.launches], list(changes.landed)),
            (drop[schema.nodes], [(name,) for name in changes.removed_nodes]),
            (put[schema.nodes], [(name, _encode(node)) for name, node in changes.nodes.items()]),
            (self._log, [msgspec.structs.astuple(event) for event in changes.node_events]),
            (put[schema.associations], [(id, _encode(row)) for id, row in changes.associations.items()]),
            (put[schema.wckeys], [(id, _encode(key)) for id, key in changes.wckeys.items()]),
            (put[schema.qos], [(id, _encode(qos)) for id, qos in changes.qos.items()]),
            (
                put[schema.consumption],
                [("|".join((c.qos, *c.payer)), _encode(c)) for c in changes.consumption],
            ),
            (put[schema.receipts], [(receipt.serial, _encode(receipt)) for receipt in changes.receipts]),
            (self._expire, [(changes.expired_receipt,)] if changes.expired_receipt else []),
            (put[schema.plugin_states], [] if switch_state is None else [("switch", switch_state)]),
            (
                put[schema.plugin_states],
                [("audit", changes.audited_settings)] if changes.audited_settings else [],
            ),
            (self._audit, [_audit_row(entry) for entry in changes.audit]),
            (self._expire_audit, [(changes.expired_audit,)] if changes.expired_audit else []),
        ]
        if changes.suspensions or changes.reservations or changes.partition_overrides:
            statements += self._lending(changes)
        return [(sql, rows) for sql, rows in statements if rows]

    def _lending(self, changes: Changes) -> Prepared:
        put, table, overrides = self._put, schema.partition_overrides, changes.partition_overrides.items()
        booked = [(*key, current, r.end, _encode(r)) for key, (r, current) in changes.reservations.items()]
        return [
            (put[schema.suspensions], [(*key, ended) for key, ended in changes.suspensions.items()]),
            (put[schema.reservations], booked),
            (put[table], [(name, _encode(override)) for name, override in overrides if override]),
            (self._drop[table], [(name,) for name, override in overrides if not override]),
        ]

    def probe(self) -> Prepared:
        """A commit that needs some space, to find out whether a failed store works again."""
        states = schema.plugin_states
        return [(self._put[states], [("probe", bytes(_PROBE_BYTES))]), (self._drop[states], [("probe",)])]

    def commit(self, prepared: Prepared, next_job_id: int) -> None:
        """Raises StoreError or Deposed."""
        with store_errors():
            connection = self._connection = self._connection or self._engine.connect()
            with connection.begin():
                if not connection.exec_driver_sql(self._renew, (next_job_id, self._epoch)).rowcount:
                    raise Deposed
                for sql, rows in prepared:
                    connection.exec_driver_sql(sql, rows)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
