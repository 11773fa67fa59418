"""Adds QOS, and the usage that fair share and limits go by."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "qos",
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("record", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "consumption",
        sa.Column("consumer", sa.Text, primary_key=True),
        sa.Column("record", sa.LargeBinary, nullable=False),
    )
