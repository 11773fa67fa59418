"""Reads the audit trail: the dispatcher's entries, and the rollup's revisions of past months."""

from collections.abc import Iterator
from itertools import islice
from operator import attrgetter
from typing import Any

import sqlalchemy as sa
from msgspec.msgpack import Decoder

from batchyard.model.audit import USAGE, AuditQuery, Entry
from batchyard.model.printable import printable
from batchyard.store.database import transaction
from batchyard.store.schema import audit
from batchyard.store.usage.database import Databases, reading
from batchyard.store.usage.schema import revisions

_entry = Decoder(Entry).decode


def entries(databases: Databases, query: AuditQuery) -> list[Entry]:
    """The latest that match, oldest first. Raises StoreError."""
    found: list[Entry] = []
    if store := databases.store():
        with transaction(store) as connection:
            matching = filter(query.sieve(), _newest(connection, audit, query, *_conditions(query)))
            found += islice(matching, query.last)
    about_usage = (
        not (query.jobs or query.nodes) and query.owner is None and USAGE in (query.kinds or [USAGE])
    )
    if about_usage and (usage := databases.usage()):
        with reading(usage) as connection:
            revised = _newest(connection, revisions, query)
            found += islice(
                (each for each in revised if each.user in (query.users or [each.user])), query.last
            )
    found.sort(key=attrgetter("time"), reverse=True)
    return found[: query.last][::-1]


def _conditions(query: AuditQuery) -> Iterator[sa.ColumnElement[bool]]:
    column = audit.c
    if query.owner is not None:
        yield column.owner == query.owner
    if query.users:
        yield column.actor.in_([printable(user) for user in query.users])
    if query.kinds:
        yield column.kind.in_([printable(kind) for kind in query.kinds])
    if ids := [job.id for job in query.jobs]:
        yield (column.first_job <= max(ids)) & (column.last_job >= min(ids))


def _newest(connection: sa.Connection, table: sa.Table, query: AuditQuery, *wanted: Any) -> Iterator[Entry]:
    """None from a database that no daemon of this release has opened yet."""
    if not sa.inspect(connection).has_table(table.name):
        return
    select = sa.select(table.c.record).where(table.c.time >= query.since, *wanted)
    if query.until is not None:
        select = select.where(table.c.time <= query.until)
    select = select.order_by(table.c.time.desc(), table.c.id.desc()).execution_options(yield_per=500)
    with connection.scalars(select) as records:
        yield from map(_entry, records)
