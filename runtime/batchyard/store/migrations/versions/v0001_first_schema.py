"""The first schema."""

import secrets
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _keys(kind: Any, names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, primary_key=True, autoincrement=False) for name in names.split()]


def _columns(kind: Any, names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names.split()]


def upgrade() -> None:
    control = op.create_table(
        "control",
        *_keys(sa.Integer, "id"),
        *_columns(sa.BigInteger, "epoch renewals next_job_id"),
        *_columns(sa.Text, "holder cluster"),
        *_columns(sa.LargeBinary, "secret"),
    )
    first = {"id": 1, "epoch": 0, "renewals": 0, "next_job_id": 1, "holder": "", "cluster": ""}
    op.bulk_insert(control, [first | {"secret": secrets.token_bytes(32)}])
    op.create_table(
        "jobs",
        *_keys(sa.BigInteger, "id"),
        *_keys(sa.Integer, "segment"),
        *_columns(sa.Boolean, "latest"),
        *_columns(sa.BigInteger, "family uid gid submitted eligible started ended cpus memory"),
        *_columns(sa.Integer, "nodes gpus"),
        *_columns(sa.String(16), "state"),
        *_columns(sa.Text, "name partition account wckey"),
        sa.Column("origin", sa.Text),
        *_columns(sa.LargeBinary, "record"),
    )
    op.create_index("jobs_by_family", "jobs", ["family"])
    op.create_index("jobs_by_end", "jobs", ["ended"])
    has_origin = sa.text("origin IS NOT NULL")
    op.create_index(
        "jobs_by_origin", "jobs", ["origin"], sqlite_where=has_origin, postgresql_where=has_origin
    )
    for table, content in ("steps", "record"), ("launches", "launch"):
        op.create_table(
            table,
            *_keys(sa.BigInteger, "job"),
            *_keys(sa.Integer, "attempt step"),
            *_columns(sa.LargeBinary, content),
        )
    op.create_table("submissions", *_keys(sa.BigInteger, "family"), *_columns(sa.LargeBinary, "script"))
    op.create_table("nodes", *_keys(sa.String(64), "name"), *_columns(sa.LargeBinary, "record"))
    op.create_table(
        "node_events",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        *_columns(sa.BigInteger, "time memory"),
        *_columns(sa.String(64), "node"),
        *_columns(sa.String(16), "state"),
        *_columns(sa.Text, "reason"),
        *_columns(sa.Integer, "cpus gpus"),
    )
    op.create_table("receipts", *_keys(sa.BigInteger, "serial"), *_columns(sa.LargeBinary, "record"))
    for table in "associations", "wckeys":
        op.create_table(table, *_keys(sa.BigInteger, "id"), *_columns(sa.LargeBinary, "record"))
    op.create_table("plugin_states", *_keys(sa.String(32), "kind"), *_columns(sa.LargeBinary, "state"))
