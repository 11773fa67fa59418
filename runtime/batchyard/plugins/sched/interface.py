"""What a scheduler plugin provides. It does no I/O, and sees only jobs that could start now."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol

from batchyard.model.job import Reason
from batchyard.model.record import Record
from batchyard.model.resources import Resources, Share
from batchyard.plugins.sched.pool import Pool

Options = Mapping[str, str | int | bool]


class Candidate(Record, frozen=True):
    """A job in one of its partitions."""

    job: int
    order: tuple[int, ...]
    """Lower goes first. The first `RANK` numbers say who may preempt whom, and every plugin keeps to them."""
    partition: str
    resources: Resources
    time_limit: int
    """Minutes. 0 is unlimited."""
    reservation: str = ""
    since: int = 0
    """When it became eligible."""
    time_min: int = 0
    """If not 0, it may be started as a copy whose `time_limit` is lowered as far as this."""
    licenses: str = ""
    """As `licenses.parse` takes them. They are free now."""


RANK = 2
MAX_BOOKED_TASKS = 32
"""Of one array, beyond its first."""


class Start(NamedTuple):
    candidate: Candidate
    shares: tuple[Share, ...]


class Outlook(Protocol):
    """What a plugin may ask of the dispatcher."""

    def now(self) -> float: ...

    def held(self, node: str) -> Iterable[tuple[Share, float]]:
        """What is taken on the node, and until when by the time limits. That may be infinite, or past."""

    def tasks(self, candidate: Candidate) -> int:
        """How many tasks of an array it stands for; 1 for any other job."""

    def free_licenses(self, name: str) -> int: ...

    def admits(self, candidate: Candidate) -> bool:
        """False if a limit has closed since it was added. The candidate has then been removed."""


class Scheduler(Protocol):
    """Built with the manifest's `scheduler.options`. A bad option raises ValueError."""

    def add(self, candidate: Candidate) -> None:
        """Replaces an earlier candidate for the same job and partition."""

    def remove(self, job: int, partition: str | None = None) -> None:
        """From one partition, or from all. The job may be unknown."""

    def has(self, candidate: Candidate) -> bool:
        """Whether this very one has been added, and not removed or replaced since."""

    def queues(self, job: int) -> bool:
        """Whether it has a candidate for the job in any partition."""

    def waiting(self, pool: Pool, partition: str | None = None) -> Iterator[Candidate]:
        """In the order in which they would go. Candidates may come and go meanwhile."""

    def starts(self, pool: Pool, outlook: Outlook) -> Iterator[Start | None]:
        """Jobs whose turn it is. Called whenever the candidates or the pool change, so it must be quick.

        Before it asks for the next, the dispatcher takes the shares from the pool, removes the candidate,
        or both. A candidate that stays stands for further tasks of an array. None marks other work done.
        After many of either the dispatcher leaves off, and calls again soon.
        """

    def look_ahead(self, pool: Pool, outlook: Outlook) -> Iterator[Start | None] | None:
        """After `starts`: a slower search for more, or None. Anything may change at each of its yields."""

    def forecast(
        self, pool: Pool, outlook: Outlook, newcomers: Iterable[Candidate]
    ) -> Iterator[tuple[Start, float] | None]:
        """Where and when jobs should start, had these been added too. It may yield as `look_ahead` does."""

    def reasons(self) -> Mapping[int, Reason]:
        """The reasons that have changed since the last call. A new candidate's is Priority."""
