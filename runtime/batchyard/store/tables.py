"""Copies tables from one database to another."""

from typing import Any

import sqlalchemy as sa

_ROWS_AT_ONCE = 2000


def select_present(source: sa.Connection, table: sa.Table) -> sa.Select[Any]:
    """The columns that it has there, since this release may not have migrated it yet."""
    return sa.select(*(table.c[each["name"]] for each in sa.inspect(source).get_columns(table.name)))


def copy_tables(metadata: sa.MetaData, source: sa.Connection, target: sa.Connection) -> None:
    """Replaces their rows. The source may be an earlier release's, and lack some tables and columns."""
    present = sa.inspect(source).get_table_names()
    for table in metadata.sorted_tables:
        target.execute(table.delete())
        if table.name in present:
            query = select_present(source, table).order_by(*table.primary_key)
            for rows in (
                source.execute(query.execution_options(yield_per=_ROWS_AT_ONCE)).mappings().partitions()
            ):
                target.execute(table.insert(), [dict(row) for row in rows])
        if (key := table.autoincrement_column) is not None and target.dialect.name == "postgresql":
            # A sequence does not follow keys that are given.
            sequence = sa.func.pg_get_serial_sequence(table.name, key.name)
            target.execute(sa.select(sa.func.setval(sequence, sa.func.max(key))))
