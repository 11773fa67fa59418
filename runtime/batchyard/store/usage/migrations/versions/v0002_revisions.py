"""Adds the record of changes to months that had been summed."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.mysql import LONGBLOB

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "usage_revisions",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("time", sa.BigInteger, nullable=False),
        sa.Column("record", sa.LargeBinary().with_variant(LONGBLOB(), "mysql"), nullable=False),
        if_not_exists=True,
    )
