"""Adds a node's billing and generic resources, and the cluster's licences, to the record of capacity."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("node_events", sa.Column("other_tres", sa.Text, nullable=False, server_default=""))
