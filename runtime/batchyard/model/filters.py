"""Which jobs a request is about."""

from collections.abc import Callable, Iterable
from operator import attrgetter

from msgspec.structs import replace

from batchyard.model import indexes
from batchyard.model.job import Job, JobRef, JobState
from batchyard.model.record import Record, Text


class JobFilter(Record, frozen=True):
    """A job must match every field that is not empty, in any one of its values."""

    refs: tuple[JobRef, ...] = ()
    uids: tuple[int, ...] = ()
    gids: tuple[int, ...] = ()
    names: tuple[Text, ...] = ()
    partitions: tuple[Text, ...] = ()
    accounts: tuple[Text, ...] = ()
    wckeys: tuple[Text, ...] = ()
    origins: tuple[Text, ...] = ()
    nodes: tuple[Text, ...] = ()
    states: tuple[JobState, ...] = ()
    reservations: tuple[Text, ...] = ()
    """Only for jobs in the queue."""

    def sieve(self) -> Callable[[Iterable[Job]], list[Job]]:
        """Keeps the jobs that match every field but `refs`."""
        fields = {
            "owner.uid": self.uids,
            "owner.gid": self.gids,
            "spec.name": self.names,
            "spec.account": self.accounts,
            "spec.wckey": self.wckeys,
            "spec.origin": self.origins,
            "spec.reservation": self.reservations,
            "shown_state": self.states,
        }
        tests = [(attrgetter(path), frozenset(values)) for path, values in fields.items() if values]
        nodes, partitions = frozenset(self.nodes), frozenset(self.partitions)

        def sift(jobs: Iterable[Job]) -> list[Job]:
            kept = [job for job in jobs if not nodes.isdisjoint(job.nodes)] if nodes else list(jobs)
            if partitions:
                kept = [job for job in kept if not partitions.isdisjoint(job.partitions)]
            for value_of, values in tests:
                kept = [job for job in kept if value_of(job) in values]
            return kept

        return sift


class RefSet:
    def __init__(self, refs: Iterable[JobRef]) -> None:
        self._whole: set[int] = set()
        self._tasks: dict[int, set[int]] = {}
        for ref in refs:
            if ref.tasks is None:
                self._whole.add(ref.id)
            else:
                self._tasks.setdefault(ref.id, set()).update(indexes.members(ref.tasks))

    def narrow(self, job: Job) -> Job | None:
        """The record, a copy of it with only the named array tasks, or None if none is named."""
        if job.id in self._whole or job.family in self._whole:
            return job
        named = self._tasks.get(job.family, set())
        if job.array_task is not None:
            return job if job.array_task in named else None
        common = indexes.common(job.array_tasks, named)
        return replace(job, array_tasks=common) if common else None
