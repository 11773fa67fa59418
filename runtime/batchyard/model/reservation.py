"""Reservations: whole nodes, set aside for some users or for maintenance."""

from typing import Literal

from batchyard.model.record import Count, Positive, Record, Text, Timestamp
from batchyard.model.resources import Totals

Flag = Literal[
    "MAINT", "DAILY", "WEEKDAY", "WEEKEND", "WEEKLY", "IGNORE_JOBS", "OVERLAP", "SPEC_NODES", "ALL_NODES",
    "PART_NODES", "NO_HOLD_JOBS_AFTER_END",
]  # fmt: skip
Listed = Literal["nodes", "users", "groups", "accounts", "flags"]
FLAG_BITS: dict[Flag, int] = {
    "MAINT": 0x1, "OVERLAP": 0x4000, "IGNORE_JOBS": 0x40, "DAILY": 0x4, "WEEKDAY": 0x200000,
    "WEEKEND": 0x800000, "WEEKLY": 0x10, "SPEC_NODES": 0x8000, "ALL_NODES": 0x80000, "PART_NODES": 0x400,
    "NO_HOLD_JOBS_AFTER_END": 0x20000000,
}  # fmt: skip
"""Slurm's numbers, in the order in which it shows them."""


class Reservation(Record, frozen=True):
    id: int
    """Each repetition of a daily or weekly one has its own."""
    name: str
    start: int
    end: int
    nodes: tuple[str, ...]
    held: Totals
    users: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()
    """Each of these two lists who may use it or, with `-` before every name, who may not."""
    flags: tuple[Flag, ...] = ()
    partition: str = ""
    comment: str = ""
    payers: tuple[tuple[str, str, str], ...] = ()
    """The associations that are charged for its unused time: account, user and partition."""
    segment: int = 0
    """Counts its accounting rows: a change while it is active begins the next one."""
    changed: int = 0
    """When a row other than the first began."""
    groups: tuple[str, ...] = ()
    """Unix groups whose members may use it, in place of `users`."""
    features: str = ""
    """A constraint on the nodes that a count chooses."""

    def active(self, now: float) -> bool:
        return self.start <= now < self.end


class ReservationChange(Record, frozen=True):
    """What `scontrol create` and `update` may say. None leaves a field alone."""

    start: Timestamp | None = None
    end: Timestamp | None = None
    minutes: Count | None = None
    more_minutes: int = 0
    nodes: tuple[Text, ...] | None = None
    """`ALL` alone stands for the partition's or the cluster's."""
    node_count: Positive | None = None
    partition: Text | None = None
    comment: Text | None = None
    users: tuple[Text, ...] | None = None
    accounts: tuple[Text, ...] | None = None
    groups: tuple[Text, ...] | None = None
    features: Text | None = None
    flags: tuple[Flag, ...] | None = None
    added: dict[Listed, tuple[Text, ...]] = {}
    removed: dict[Listed, tuple[Text, ...]] = {}
