"""The audit trail: who changed what, and questions about it."""

from collections.abc import Callable
from typing import Annotated

from msgspec import Meta

from batchyard.model import hostlist, indexes
from batchyard.model.indexes import Indexes
from batchyard.model.job import JobRef
from batchyard.model.record import Record, Text, Timestamp
from batchyard.model.section import Section

MAX_ENTRIES = 100_000
USAGE = "usage"
"""The kind of the entries that the rollup makes."""
SYSTEM = "batchyard"
"""In place of a user, for what nobody asked for."""

Value = str | int | float | bool | None


class AuditSettings(Section, frozen=True):
    """The record of who changed what."""

    keep_days: Annotated[
        int, Meta(ge=0, le=36500, description="How long an entry is kept. 0 keeps it for ever.")
    ] = 400


class Entry(Record, frozen=True):
    """A request about several users' jobs has one for each of them."""

    time: int
    kind: str
    user: str = SYSTEM
    uid: int | None = None
    via: str = ""
    """The name in the certificate that spoke for the user: a host's, or `operator`."""
    owner: int | None = None
    """Of the jobs. Only this user and administrators may read the entry."""
    jobs: Indexes = ()
    tasks: dict[int, Indexes] = {}
    """By the array's id."""
    nodes: str = ""
    details: dict[str, Value] = {}
    changes: dict[str, tuple[Value, Value]] = {}
    """Before and after."""

    @property
    def job_range(self) -> tuple[int, int]:
        ends = [*self.tasks, *((self.jobs[0][0], self.jobs[-1][1]) if self.jobs else ())]
        return min(ends, default=0), max(ends, default=0)

    def concerns(self, job: JobRef) -> bool:
        held = self.tasks.get(job.id)
        if job.tasks is None:
            return held is not None or indexes.contains(self.jobs, job.id)
        return bool(held and indexes.common(held, set(indexes.members(job.tasks))))


class AuditQuery(Record, frozen=True):
    """An entry must match every field that is not empty, in any one of its values."""

    since: Timestamp = 0
    until: Timestamp | None = None
    users: tuple[Text, ...] = ()
    """Those who acted."""
    kinds: tuple[Text, ...] = ()
    jobs: tuple[JobRef, ...] = ()
    nodes: tuple[Text, ...] = ()
    owner: int | None = None
    last: Annotated[int, Meta(ge=1, le=MAX_ENTRIES + 1)] = 1000

    def sieve(self) -> Callable[[Entry], bool]:
        """For the jobs and the nodes, which a database cannot tell."""
        nodes = frozenset(self.nodes)

        def matches(entry: Entry) -> bool:
            if nodes and not (entry.nodes and nodes.intersection(hostlist.expand(entry.nodes))):
                return False
            return not self.jobs or any(map(entry.concerns, self.jobs))

        return matches
