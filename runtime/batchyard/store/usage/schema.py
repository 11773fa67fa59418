"""The usage database's tables. A `record` is MessagePack of a type in `model.usage`.

Slurm keeps a row for each hour, association and TRES, which makes tens of millions a year. Here a period's
usage is one row.
"""

from typing import Any

from sqlalchemy import BigInteger, Column, Index, Integer, LargeBinary, MetaData, String, Table
from sqlalchemy.dialects.mysql import LONGBLOB

VERSION = "0002"
HOUR, DAY, MONTH = 0, 1, 2

metadata = MetaData()
_BYTES = LargeBinary().with_variant(LONGBLOB(), "mysql")


def _keys(names: str) -> list[Column[Any]]:
    return [Column(name, BigInteger, primary_key=True, autoincrement=False) for name in names.split()]


def _numbers(names: str) -> list[Column[Any]]:
    return [Column(name, BigInteger, nullable=False, default=0) for name in names.split()]


clusters = Table(
    "usage_clusters",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", String(200), nullable=False),
    Column("source", String(16), nullable=False),
    Column("zone", String(256), nullable=False),
    *_numbers("hour_mark day_mark month_mark read_at rolled_until stale_from purged_before"),
    Column("catalog", _BYTES, nullable=False, default=b""),
    Column("position", _BYTES, nullable=False, default=b""),
    Index("usage_clusters_by_name", "name", "source", unique=True),
)
"""A cluster that moved from Slurm to Batchyard has two rows with one name, and reports add them up.

The marks are where the first unfinished hour, day and month begin. `read_at` is how far its records are
known, `stale_from` the earliest time that a changed record affects, and `position` is the source's own.
"""


def _records(name: str, *more: Column[Any]) -> Table:
    return Table(
        name,
        metadata,
        *_keys("cluster serial part"),
        *_numbers("began ended"),
        Column("record", _BYTES, nullable=False),
        *more,
        Index(f"{name}_by_end", "cluster", "ended"),
    )


runs = _records("usage_runs", *_numbers("job family"))
events = _records("usage_events")
reservations = _records("usage_reservations")
"""`serial` and `part` are whatever identifies a record in its source. `ended` is NEVER while it goes on."""

periods = Table(
    "usage_periods",
    metadata,
    *_keys("cluster kind began"),
    *_numbers("ended"),
    Column("record", _BYTES, nullable=False),
)
"""An unfinished period has its usage so far, and the end that it will have. An empty one has no row."""

revisions = Table(
    "usage_revisions",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("time", BigInteger, nullable=False),
    Column("record", _BYTES, nullable=False),
)
"""Audit entries, for changes to months that had been summed to their end."""
