"""The tables. A change here needs a migration, and a test fails until it has one.

A `record` column holds the whole object as MessagePack with named fields; the columns beside it are what
queries and reports select by. Times are Unix seconds, and 0 means "not yet".
"""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    Text,
    text,
)

metadata = MetaData()
_HAS_ORIGIN = text("origin IS NOT NULL")

control = Table(
    "control",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("epoch", BigInteger, nullable=False),
    Column("holder", Text, nullable=False),
    Column("cluster", Text, nullable=False),
    Column("renewals", BigInteger, nullable=False),
    Column("next_job_id", BigInteger, nullable=False),
    Column("secret", LargeBinary, nullable=False),
)
"""One row: whose term it is, and what every commit updates to prove it."""

jobs = Table(
    "jobs",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("segment", Integer, primary_key=True, autoincrement=False),
    Column("latest", Boolean, nullable=False),
    Column("family", BigInteger, nullable=False),
    Column("uid", BigInteger, nullable=False),
    Column("gid", BigInteger, nullable=False),
    Column("name", Text, nullable=False),
    Column("partition", Text, nullable=False),
    Column("account", Text, nullable=False),
    Column("wckey", Text, nullable=False),
    Column("origin", Text),
    Column("state", String(16), nullable=False),
    Column("submitted", BigInteger, nullable=False),
    Column("eligible", BigInteger, nullable=False),
    Column("started", BigInteger, nullable=False),
    Column("ended", BigInteger, nullable=False),
    Column("nodes", Integer, nullable=False),
    Column("cpus", BigInteger, nullable=False),
    Column("memory", BigInteger, nullable=False),
    Column("gpus", Integer, nullable=False),
    Column("record", LargeBinary, nullable=False),
    Index("jobs_by_family", "family"),
    Index("jobs_by_end", "ended"),
    Index("jobs_by_origin", "origin", sqlite_where=_HAS_ORIGIN, postgresql_where=_HAS_ORIGIN),
)
"""The queue and the accounting record at once: a row for each attempt, and for each size within one."""

steps = Table(
    "steps",
    metadata,
    Column("job", BigInteger, primary_key=True, autoincrement=False),
    Column("attempt", Integer, primary_key=True, autoincrement=False),
    Column("step", Integer, primary_key=True, autoincrement=False),
    Column("record", LargeBinary, nullable=False),
)

submissions = Table(
    "submissions",
    metadata,
    Column("family", BigInteger, primary_key=True, autoincrement=False),
    Column("script", LargeBinary, nullable=False),
)
"""The submissions that the dispatcher holds in memory, with their private part."""

launches = Table(
    "launches",
    metadata,
    Column("job", BigInteger, primary_key=True, autoincrement=False),
    Column("attempt", Integer, primary_key=True, autoincrement=False),
    Column("step", Integer, primary_key=True, autoincrement=False),
    Column("launch", LargeBinary, nullable=False),
)
"""The private part of each running step but the batch script."""

nodes = Table(
    "nodes",
    metadata,
    Column("name", String(64), primary_key=True),
    Column("record", LargeBinary, nullable=False),
)

node_events = Table(
    "node_events",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("time", BigInteger, nullable=False),
    Column("node", String(64), nullable=False),
    Column("state", String(16), nullable=False),
    Column("reason", Text, nullable=False),
    Column("cpus", Integer, nullable=False),
    Column("memory", BigInteger, nullable=False),
    Column("gpus", Integer, nullable=False),
    Column("other_tres", Text, nullable=False, server_default=""),
)
"""Each change of a node's capacity or availability, until its next. The nameless node has the licences."""

receipts = Table(
    "receipts",
    metadata,
    Column("serial", BigInteger, primary_key=True, autoincrement=False),
    Column("record", LargeBinary, nullable=False),
)
"""Replies to recent requests that changed something, so that a retry has no second effect."""

associations = Table(
    "associations",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("record", LargeBinary, nullable=False),
)
"""The account tree, and its users."""

wckeys = Table(
    "wckeys",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("record", LargeBinary, nullable=False),
)

qos = Table(
    "qos",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("record", LargeBinary, nullable=False),
)

consumption = Table(
    "consumption",
    metadata,
    Column("consumer", Text, primary_key=True),
    Column("record", LargeBinary, nullable=False),
)
"""The decayed usage of each association and QOS, as of the last start or end of one of its jobs."""

plugin_states = Table(
    "plugin_states",
    metadata,
    Column("kind", String(32), primary_key=True),
    Column("state", LargeBinary, nullable=False),
)

audit = Table(
    "audit",
    metadata,
    Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("time", BigInteger, nullable=False),
    Column("kind", Text, nullable=False),
    Column("actor", Text, nullable=False),
    Column("owner", BigInteger),
    Column("first_job", BigInteger, nullable=False),
    Column("last_job", BigInteger, nullable=False),
    Column("record", LargeBinary, nullable=False),
    Index("audit_by_time", "time"),
    Index("audit_by_owner", "owner", "time"),
)
"""Who changed what."""

reservations = Table(
    "reservations",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("segment", Integer, primary_key=True, autoincrement=False),
    Column("current", Boolean, nullable=False),
    Column("ended", BigInteger, nullable=False),
    Column("record", LargeBinary, nullable=False),
)
"""A row for each repetition, and for each change while it was active. One to come has its planned end."""

suspensions = Table(
    "suspensions",
    metadata,
    Column("job", BigInteger, primary_key=True, autoincrement=False),
    Column("attempt", Integer, primary_key=True, autoincrement=False),
    Column("started", BigInteger, primary_key=True, autoincrement=False),
    Column("ended", BigInteger, nullable=False),
)
"""Apart from the job's record, since one that takes turns has thousands."""

partition_overrides = Table(
    "partition_overrides",
    metadata,
    Column("name", String(64), primary_key=True),
    Column("record", LargeBinary, nullable=False),
)
"""The states that `scontrol update` has set."""
