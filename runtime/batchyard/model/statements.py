"""What a report asks of a cluster's accounting, and what it gets."""

from typing import Annotated

import msgspec

from batchyard.model.accounts import Names, Roster
from batchyard.model.record import Count, Record, Text, Timestamp
from batchyard.model.usage import Charges, Reservation

MAX_PERIODS = 2000
WAIT_BOUNDS = (10, 60, 600, 3600, 4 * 3600, 12 * 3600, 86400, 3 * 86400)


class SizeQuery(Record, frozen=True):
    """Each list that is not empty narrows it."""

    tres: Text = "cpu"
    users: Names = ()
    partitions: Names = ()
    nodes: Names = ()
    gids: tuple[Count, ...] = ()
    jobs: Names = ()


class StatementQuery(Record, frozen=True):
    clusters: Names = ()
    """By default the one at hand, or with none at hand `all`."""
    edges: Annotated[tuple[Timestamp, ...], msgspec.Meta(max_length=MAX_PERIODS + 1)] = ()
    """A period runs from each to the next."""
    roster: bool = False
    reservations: bool = False
    waits: bool = False
    sizes: SizeQuery | None = None
    """In place of the charges."""


class JobSize(msgspec.Struct, array_like=True, gc=False):
    account: str
    wckey: str
    size: int
    jobs: int
    seconds: int
    """TRES-seconds within the period."""


class Waits(Record, frozen=True):
    """Seconds from when a job could have started until it did."""

    jobs: int = 0
    median: int | None = None
    ninetieth: int | None = None
    longest: int | None = None


class WaitSummary(Record, frozen=True):
    """Of the jobs that started in the whole period."""

    overall: Waits = Waits()
    periods: list[Waits] = []
    partitions: dict[str, Waits] = {}
    histogram: list[int] = []
    """Jobs that waited less than each of WAIT_BOUNDS and no earlier one, and then the rest."""


class Statement(msgspec.Struct, omit_defaults=True):
    cluster: str
    first: int
    last: int
    """Its records lie between these two times."""
    tres: dict[str, int] = {}
    """Ids, where Slurm gave them."""
    roster: Roster = Roster()
    charges: list[Charges] = []
    """For each period."""
    reservations: list[Reservation] = []
    sizes: list[JobSize] = []
    waits: WaitSummary = WaitSummary()
