"""What a scheduler plugin provides. It does no I/O, and sees only jobs that could start now."""

from collections.abc import Iterator, Mapping
from typing import Protocol

from batchyard.model.job import Reason
from batchyard.model.record import Record
from batchyard.model.resources import Resources, Share
from batchyard.plugins.sched.pool import Pool


class Candidate(Record, frozen=True):
    job: int
    order: tuple[int, ...]
    """Lower goes first."""
    partition: str
    resources: Resources
    time_limit: int


class Scheduler(Protocol):
    def add(self, candidate: Candidate) -> None:
        """Replaces an earlier candidate for the same job."""

    def remove(self, job: int) -> None:
        """The job may be unknown."""

    def starts(self, pool: Pool, now: float) -> Iterator[tuple[int, tuple[Share, ...]]]:
        """Jobs to start, with their shares. Called whenever the candidates or the pool have changed.

        Before it asks for the next, the dispatcher takes the shares from the pool, removes the candidate,
        or both. A candidate that stays stands for further tasks of an array.
        """

    def reasons(self) -> Mapping[int, Reason]:
        """After `starts`: why jobs wait, for those that are not merely behind others."""
