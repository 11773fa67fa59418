"""Copies what has changed in a dispatcher's store. It only reads there, which holds up no submission."""

import time
from itertools import islice

import msgspec
import sqlalchemy as sa

from batchyard.model.usage import NEVER, Run
from batchyard.rollup.cluster import Cluster
from batchyard.rollup.progress import Progress
from batchyard.store.database import transaction
from batchyard.store.reader import among
from batchyard.store.schema import jobs
from batchyard.store.usage import own, schema

_BATCH = 10_000
_CLOCKS_DIFFER_SECONDS = 600


def copy_store(cluster: Cluster, engine: sa.Engine, progress: Progress, since: int | None = None) -> None:
    """A row can have changed only if it is new, or was unfinished when it was last read."""
    state, now = cluster.state, int(time.time())
    recent = min(state.read_at - _CLOCKS_DIFFER_SECONDS, NEVER if since is None else since)
    unfinished = cluster.select(schema.runs, schema.runs.c.ended == NEVER)
    wanted = own.during(recent, NEVER) | (jobs.c.id > int(state.position or 0))
    wanted |= among(jobs.c.id, (job for job, _ in unfinished))
    with transaction(engine) as store:
        whole, done = store.scalar(sa.select(sa.func.count()).where(wanted)) or 0, 0
        found = own.runs(store, wanted)
        while batch := dict(islice(found, _BATCH)):
            cluster.put(schema.runs, batch, cluster.stored(schema.runs, batch))
            for key in batch:
                unfinished.pop(key, None)
            progress(done := done + len(batch), whole)
        events, stored = dict(own.events(store, 0)), cluster.select(schema.events)
        booked, copied = dict(own.bookings(store, 0)), cluster.select(schema.reservations)
        state.position = b"%d" % (store.scalar(sa.select(sa.func.max(jobs.c.id))) or 0)
    # A restore has taken these away. They did run, for as long as they were seen to.
    lost = {key: msgspec.msgpack.decode(record, type=Run) for key, record in unfinished.items()}
    for run in lost.values():
        run.seen = state.read_at
    cluster.put(schema.runs, lost, unfinished)
    cluster.put(schema.events, events, stored)
    cluster.remove(schema.events, cluster.missing(schema.events, stored, events))
    cluster.put(schema.reservations, booked, copied)
    cluster.remove(schema.reservations, cluster.missing(schema.reservations, copied, booked))
    state.read_at = max(state.read_at, now)
