"""What usage is summed from, and the sums. Times are Unix seconds, and 0 is "not yet".

Everything is keyed by name, so a job is charged whether or not its account has been declared. A TRES text is
`cpu=4,gres/gpu=1,mem=4000`, with memory in MiB and energy in joules.
"""

from functools import lru_cache
from operator import add
from typing import Literal, TypeVar

import msgspec

NEVER = 2**40
"""In place of an end that has not come."""
ROOT = "root"

Key = TypeVar("Key")
Source = Literal["batchyard", "slurmdbd", "sacct"]


@lru_cache(maxsize=4096)
def amounts(tres: str) -> dict[str, int]:
    """Not to be changed: it is shared."""
    return {name: int(count) for name, _, count in (item.rpartition("=") for item in tres.split(",") if item)}


class RunStep(msgspec.Struct, array_like=True, gc=False):
    """A step of an imported job."""

    label: str
    name: str
    state: str
    exit_code: str
    started: int
    ended: int
    suspended: int
    nodes: str
    tasks: int
    tres: str
    user_seconds: float = 0
    system_seconds: float = 0
    max_rss: int = 0
    """Bytes."""


class Run(msgspec.Struct, array_like=True, gc=False):
    """One attempt of a job at one size. Stored by position: new fields go last, with a default."""

    job: int
    family: int
    """The array's id, or the job's."""
    label: str
    """As sacct shows it: 12, 12_3, 12_[4-9] or 12+1."""
    name: str
    user: str
    uid: int
    gid: int
    account: str
    """Never empty: a job without one is charged to `root`."""
    wckey: str
    partition: str
    qos: str
    state: str
    """As sacct shows it, such as `CANCELLED by 0`."""
    exit_code: str
    submitted: int
    eligible: int
    started: int
    ended: int
    time_limit: int
    """Minutes. 0 is unlimited."""
    nodes: str
    tres: str
    requested: str
    waiting_cpus: int
    """For all the array tasks that wait in this record."""
    workdir: str = ""
    reservation: int = 0
    reservation_name: str = ""
    association_partition: str = ""
    suspensions: tuple[tuple[int, int], ...] = ()
    steps: tuple[RunStep, ...] = ()
    seen: int = 0
    """If it has not ended and its source will say no more of it: the time up to which it is charged."""
    group: str = ""
    priority: int = 0
    hidden: bool = False
    """Marked as deleted by slurmdbd: charged, but not listed."""

    @property
    def until(self) -> int:
        return self.ended or self.seen or NEVER

    def suspended(self, since: int, until: int) -> int:
        """Seconds, within that period."""
        since, until = max(since, self.started), min(until, self.until)
        return sum(max(min(end or NEVER, until) - max(start, since), 0) for start, end in self.suspensions)


class Event(msgspec.Struct, array_like=True, gc=False):
    """Capacities add up. A `drain` is an outage that begins once the node's jobs have ended, and a `halt`
    is the controller's, which takes whatever running jobs do not hold."""

    kind: Literal["capacity", "down", "planned", "drain", "halt"]
    node: str
    started: int
    ended: int
    tres: str
    reason: str = ""


class Reservation(msgspec.Struct, array_like=True, gc=False):
    """One that was changed while it ran has several of these, with one id."""

    id: int
    name: str
    started: int
    ended: int
    nodes: str
    tres: str
    flags: int
    """Slurm's bits."""
    associations: tuple[tuple[str, str, str], ...]
    """Those that pay for its unused time: account, user and partition."""

    @property
    def maintenance(self) -> bool:
        return bool(self.flags & 0x1)

    @property
    def ignores_jobs(self) -> bool:
        return bool(self.flags & 0x40)


class ClusterUse(msgspec.Struct, array_like=True, gc=False):
    """Of one TRES. `count` is the most that there was, and the rest are TRES-seconds."""

    count: int = 0
    allocated: int = 0
    down: int = 0
    planned_down: int = 0
    idle: int = 0
    planned: int = 0
    over: int = 0

    @property
    def reported(self) -> int:
        return self.allocated + self.down + self.planned_down + self.idle + self.planned

    def __add__(self, other: "ClusterUse") -> "ClusterUse":
        mine, theirs = msgspec.structs.astuple(self), msgspec.structs.astuple(other)
        return ClusterUse(max(self.count, other.count), *map(add, mine[1:], theirs[1:]))


class Charges(msgspec.Struct, omit_defaults=True):
    """The usage of one period. Each list has the TRES-seconds (for energy, joules) of `tres`, in order."""

    tres: list[str] = []
    cluster: dict[str, ClusterUse] = {}
    """Empty where the cluster's capacity is not known."""
    associations: dict[tuple[str, str, str], list[int]] = {}
    """By account, user and partition, without children."""
    wckeys: dict[tuple[str, str], list[int]] = {}
    """By name and user."""
    reserved: dict[tuple[int, int], list[int]] = {}
    """What each reservation held, by its id and start."""
    used: dict[tuple[int, int], list[int]] = {}
    """What its jobs held of it."""

    def add(self, other: "Charges") -> None:
        if fresh := [name for name in other.tres if name not in self.tres]:
            self.tres += fresh
            for table in (self.associations, self.wckeys, self.reserved, self.used):
                for row in table.values():
                    row += [0] * len(fresh)
        order = [other.tres.index(name) if name in other.tres else -1 for name in self.tres]
        for name, use in other.cluster.items():
            self.cluster[name] = self.cluster.get(name, ClusterUse()) + use
        _add(self.associations, other.associations, order)
        _add(self.wckeys, other.wckeys, order)
        _add(self.reserved, other.reserved, order)
        _add(self.used, other.used, order)


def _add(total: dict[Key, list[int]], more: dict[Key, list[int]], order: list[int]) -> None:
    aligned = order == list(range(len(order)))
    for key, row in more.items():
        if not aligned:
            row = [row[place] if place >= 0 else 0 for place in order]
        before = total.get(key)
        total[key] = list(map(add, before, row)) if before else list(row)
