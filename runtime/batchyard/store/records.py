"""What the dispatcher gives to the store in one commit, and gets back at its start."""

from dataclasses import dataclass, field
from typing import Literal

from batchyard.model.accounts import Association, Roster, WCKey
from batchyard.model.audit import Entry
from batchyard.model.job import Job, Script
from batchyard.model.node import Node
from batchyard.model.preemption import PartitionState
from batchyard.model.qos import Consumption, Qos
from batchyard.model.record import Record
from batchyard.model.reservation import Reservation
from batchyard.model.step import Step, TaskLaunch

StepKey = tuple[int, int, int]
"""Job, attempt and step."""


class Receipt(Record, frozen=True):
    serial: int
    uid: int
    request_id: str
    reply: bytes


class NodeEvent(Record, frozen=True):
    time: int
    node: str
    state: Literal["up", "drain", "down", "removed"]
    reason: str
    cpus: int
    memory: int
    gpus: int
    other_tres: str = ""


class PartitionOverride(Record, frozen=True):
    state: PartitionState
    declared: PartitionState
    """What the manifest said at the time."""


@dataclass(slots=True)
class Changes:
    next_job_id: int = 0
    jobs: dict[int, Job] = field(default_factory=dict)
    closed_rows: list[Job] = field(default_factory=list)
    """Attempts and sizes that a later row has replaced."""
    steps: dict[StepKey, Step] = field(default_factory=dict)
    submitted: dict[int, Script | None] = field(default_factory=dict)
    retired: list[int] = field(default_factory=list)
    launched: dict[StepKey, TaskLaunch] = field(default_factory=dict)
    landed: list[StepKey] = field(default_factory=list)
    nodes: dict[str, Node] = field(default_factory=dict)
    removed_nodes: list[str] = field(default_factory=list)
    node_events: list[NodeEvent] = field(default_factory=list)
    associations: dict[int, Association] = field(default_factory=dict)
    wckeys: dict[int, WCKey] = field(default_factory=dict)
    qos: dict[int, Qos] = field(default_factory=dict)
    consumption: list[Consumption] = field(default_factory=list)
    reservations: dict[tuple[int, int], tuple[Reservation, bool]] = field(default_factory=dict)
    """By id and segment, with whether it is still current."""
    suspensions: dict[tuple[int, int, int], int] = field(default_factory=dict)
    """The end of each, by job, attempt and start."""
    partition_overrides: dict[str, PartitionOverride | None] = field(default_factory=dict)
    receipts: list[Receipt] = field(default_factory=list)
    expired_receipt: int = 0
    """The highest serial to delete."""
    audit: list[Entry] = field(default_factory=list)
    expired_audit: int = 0
    """Entries from before this time are deleted."""
    audited_settings: bytes | None = None
    switch_state: bytes | None = None


@dataclass(slots=True)
class Snapshot:
    epoch: int
    secret: bytes
    next_job_id: int = 1
    jobs: list[Job] = field(default_factory=list)
    scripts: dict[int, Script | None] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    launches: dict[StepKey, TaskLaunch] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    receipts: list[Receipt] = field(default_factory=list)
    switch_state: bytes | None = None
    roster: Roster = field(default_factory=lambda: Roster().with_root())
    audited_settings: bytes | None = None
    """The manifest as the audit trail last saw it."""
    reservations: list[Reservation] = field(default_factory=list)
    last_reservation_id: int = 0
    partition_overrides: dict[str, PartitionOverride] = field(default_factory=dict)
    consumption: list[Consumption] = field(default_factory=list)
    cluster_tres: str = ""
    """That of the last event of no node."""
