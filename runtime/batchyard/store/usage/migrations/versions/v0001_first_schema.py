"""The first schema. MariaDB commits each statement, so this goes on where an interrupted attempt stopped."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGBLOB

revision = "0001"
down_revision = None


def _table(name: str, keys: str, numbers: str, blobs: str, *more: sa.Column[Any]) -> None:
    blob = sa.LargeBinary().with_variant(LONGBLOB(), "mysql")
    op.create_table(
        name,
        *(sa.Column(key, sa.BigInteger, primary_key=True, autoincrement=False) for key in keys.split()),
        *more,
        *(sa.Column(column, sa.BigInteger, nullable=False) for column in numbers.split()),
        *(sa.Column(column, blob, nullable=False) for column in blobs.split()),
        if_not_exists=True,
        mysql_collate="utf8mb4_bin",
    )


def _index(name: str, table: str, columns: str, *, unique: bool = False) -> None:
    if not sa.inspect(op.get_bind()).has_index(table, name):
        op.create_index(name, table, columns.split(), unique=unique)


def upgrade() -> None:
    _table(
        "usage_clusters",
        "",
        "hour_mark day_mark month_mark read_at rolled_until stale_from purged_before",
        "catalog position",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.String(200), nullable=False),
        sa.Column("source", sa.String(16), nullable=False),
        sa.Column("zone", sa.String(256), nullable=False),
    )
    _index("usage_clusters_by_name", "usage_clusters", "name source", unique=True)
    for name, more in ("usage_runs", "job family"), ("usage_events", ""), ("usage_reservations", ""):
        _table(name, "cluster serial part", f"began ended {more}", "record")
        _index(f"{name}_by_end", name, "cluster ended")
    _table("usage_periods", "cluster kind began", "ended", "record")
