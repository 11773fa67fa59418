"""Jobs: what was asked for (JobSpec, Script) and what became of it (Job). Times are Unix seconds."""

from enum import StrEnum
from typing import Annotated, Literal

import msgspec

from batchyard.model import indexes
from batchyard.model.image import Image
from batchyard.model.indexes import Indexes
from batchyard.model.limit_reasons import LIMIT_REASONS
from batchyard.model.limits import MAX_TAIL_BYTES
from batchyard.model.process import Identity, Inheritance, Streams
from batchyard.model.profile import Profiling
from batchyard.model.record import Amount, Count, Positive, Record, SignalNumber, Text, Timestamp
from batchyard.model.resources import Resources, Share, Totals, total


class JobState(StrEnum):
    PENDING = "PENDING"
    RUNNING = "RUNNING"
    SUSPENDED = "SUSPENDED"
    COMPLETED = "COMPLETED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"
    TIMEOUT = "TIMEOUT"
    DEADLINE = "DEADLINE"
    NODE_FAIL = "NODE_FAIL"
    OUT_OF_MEMORY = "OUT_OF_MEMORY"
    PREEMPTED = "PREEMPTED"
    REQUEUED = "REQUEUED"
    RESIZING = "RESIZING"
    """Only in history: the part of a run before the job shrank."""
    CONFIGURING = "CONFIGURING"
    COMPLETING = "COMPLETING"
    """These two are only ever a job's `shown_state`."""


_ACTIVE = frozenset((JobState.PENDING, JobState.RUNNING, JobState.SUSPENDED))


class Reason(StrEnum):
    NONE = "None"
    PRIORITY = "Priority"
    RESOURCES = "Resources"
    DEPENDENCY = "Dependency"
    DEPENDENCY_NEVER = "DependencyNeverSatisfied"
    HELD_USER = "JobHeldUser"
    HELD_ADMIN = "JobHeldAdmin"
    HELD_MAX_REQUEUE = "JobHoldMaxRequeue"
    LICENSES = "Licenses"
    BEGIN_TIME = "BeginTime"
    ARRAY_LIMIT = "JobArrayTaskLimit"
    NODES_UNAVAILABLE = "ReqNodeNotAvail"
    PARTITION_CONFIG = "PartitionConfig"
    PARTITION_NODE_LIMIT = "PartitionNodeLimit"
    PARTITION_TIME_LIMIT = "PartitionTimeLimit"
    PARTITION_DOWN = "PartitionDown"
    PARTITION_INACTIVE = "PartitionInactive"
    RESERVATION = "Reservation"
    RESERVATION_DELETED = "ReservationDeleted"
    NON_ZERO_EXIT = "NonZeroExitCode"
    LAUNCH_FAILURE = "JobLaunchFailure"
    TIME_LIMIT = "TimeLimit"
    DEADLINE = "DeadLine"
    NODE_DOWN = "NodeDown"
    OUT_OF_MEMORY = "OutOfMemory"
    INVALID_ACCOUNT = "InvalidAccount"
    INVALID_QOS = "InvalidQOS"
    ACCOUNT_NOT_ALLOWED = "AccountNotAllowed"
    QOS_NOT_ALLOWED = "QOSNotAllowed"
    MEMORY_LIMIT = "MaxMemPerLimit"
    IMAGES_UNAVAILABLE = "ImagesUnavailable"
    vars().update({name: name for name in LIMIT_REASONS})


MailEvent = Literal[
    "BEGIN", "END", "FAIL", "REQUEUE", "INVALID_DEPEND", "ARRAY_TASKS",
    "TIME_LIMIT", "TIME_LIMIT_90", "TIME_LIMIT_80", "TIME_LIMIT_50",
]  # fmt: skip
SuspendedFor = Literal["administrator", "preemptor", "turn"]
TailBytes = Annotated[bytes, msgspec.Meta(max_length=MAX_TAIL_BYTES)]
Nice = Annotated[int, msgspec.Meta(ge=-2147483645, le=2147483645)]
MAX_PRIORITY = 2**32 - 2
FixedPriority = Annotated[int, msgspec.Meta(ge=0, le=MAX_PRIORITY)]


class JobRef(Record, frozen=True):
    """`12` (a job, or the whole array with that id), `12_3` or `12_[1-5]`."""

    id: int
    tasks: Indexes | None = None

    def __str__(self) -> str:
        if self.tasks is None:
            return str(self.id)
        text = indexes.render(self.tasks)
        return f"{self.id}_{text}" if text.isdigit() else f"{self.id}_[{text}]"

    @classmethod
    def parse(cls, text: str) -> "JobRef":
        """Raises ValueError."""
        number, separator, tasks = text.partition("_")
        if not (number.isascii() and number.isdigit() and len(number) <= 18):
            raise ValueError(f"{text!r} is not a job id")
        if not separator or tasks == "*":
            return cls(int(number))
        return cls(int(number), indexes.parse(tasks.removeprefix("[").removesuffix("]").partition("%")[0]))


class Condition(Record, frozen=True):
    kind: Literal["after", "afterany", "afterok", "afternotok", "aftercorr", "singleton"]
    job: Count = 0
    task: Count | None = None
    delay: Count = 0
    """Minutes, for `after`."""


class Dependency(Record, frozen=True):
    conditions: tuple[Condition, ...] = ()
    any_of: bool = False


class ArraySpec(Record, frozen=True):
    indexes: Indexes
    throttle: Count = 0


class EarlySignal(Record, frozen=True):
    """--signal: sent this many seconds before the time limit."""

    signal: SignalNumber
    seconds: Count = 60
    batch_only: bool = False


class Alternative(Record, frozen=True):
    """A job's request with the defaults of one of its partitions."""

    partition: Text
    resources: Resources
    time_limit: Count | None


class JobSpec(Record, frozen=True):
    """The public part of a submission."""

    name: Text
    workdir: Text
    resources: Resources = Resources()
    partition: Text = ""
    time_limit: Count | None = None
    """Minutes. 0 is unlimited, and None the partition's default."""
    begin: Timestamp = 0
    deadline: Timestamp = 0
    hold: bool = False
    nice: Nice = 0
    priority: FixedPriority = 0
    """An administrator's, in place of the one that would be worked out."""
    dependency: Dependency | None = None
    kill_on_invalid_dependency: bool = False
    array: ArraySpec | None = None
    requeue: bool | None = None
    no_kill: bool = False
    streams: Streams = Streams()
    signal: EarlySignal | None = None
    mail_events: tuple[MailEvent, ...] = ()
    mail_user: Text = ""
    account: Text = ""
    qos: Text = ""
    wckey: Text = ""
    reservation: Text = ""
    comment: Text = ""
    command: Text = ""
    """The script's path, or srun's or salloc's command. Empty for --wrap and standard input."""
    submit_dir: Text = ""
    submit_host: Text = ""
    submit_session: Count = 0
    origin: Text = ""
    """Makes a submission unique for ever: a user's second with the same origin gets the first's id."""
    attended: bool = False
    """An srun or salloc process holds the allocation, which is freed when that process is gone."""
    profiling: Profiling | None = None
    partitions: tuple[Text, ...] = ()
    """Where it names several. `partition` is then the first that could take it, until it starts in one."""
    alternatives: tuple[Alternative, ...] = ()
    """For each of those, set by the dispatcher."""
    image: Image | None = None
    licenses: Text = ""
    """As in `ansys:2,matlab`."""
    time_min: Count = 0
    """Minutes to which its time limit may be lowered. 0 if it may not be."""

    @property
    def shortest(self) -> int:
        """The least time limit that it may start with. 0 is unlimited."""
        return min(self.time_min, self.time_limit or self.time_min) or self.time_limit or 0

    def in_partition(self, name: str) -> "JobSpec":
        if name == self.partition:
            return self
        own = next((each for each in self.alternatives if each.partition == name), self)
        return msgspec.structs.replace(
            self, partition=name, resources=own.resources, time_limit=own.time_limit
        )


class Tail(Record, frozen=True):
    """The end of a script's standard output."""

    job: int
    attempt: int
    data: TailBytes


class Script(Record, frozen=True):
    """The private part of a batch submission."""

    text: bytes
    arguments: tuple[bytes, ...] = ()
    inheritance: Inheritance = Inheritance()
    keep_tail: bool = False
    tail: Tail | None = None
    """With `keep_tail`, once the script has ended. Of an array, only its worst end's."""


class Job(msgspec.Struct, omit_defaults=True, gc=False):
    """One attempt of a job, or the tasks of an array that wait together.

    An array starts as one record. A task gets a record and an id of its own when it starts or is
    treated differently from the rest, and the last one keeps the array's id.
    """

    id: int
    owner: Identity
    spec: JobSpec
    """With the partition, time limit, requeue and memory defaults filled in."""
    batch: bool
    requested: Totals
    submitted: int
    state: JobState = JobState.PENDING
    reason: Reason = Reason.NONE
    attempt: int = 0
    """The number of requeues so far."""
    segment: int = 0
    """Counts the job's accounting rows: a requeue or a resize begins the next one."""
    array_id: int | None = None
    array_tasks: Indexes = ()
    throttle: int = 0
    priority: int = 0
    hold: Reason | None = None
    dependency: Dependency | None = None
    """The conditions that are not yet met."""
    eligible: int = 0
    started: int = 0
    ready_after: int = 0
    """Seconds spent configuring, which the time limit does not count."""
    resized: int = 0
    ended: int = 0
    allocation: tuple[Share, ...] = ()
    """The script runs on the first node."""
    busy_nodes: tuple[str, ...] = ()
    """Nodes on which the job's container may still exist."""
    dropped: tuple[Share, ...] = ()
    """Shares given up by shrinking or lost with --no-kill, until their nodes confirm it."""
    configuring: bool = False
    completing: bool = False
    """It has ended, but its nodes or the switch have not yet let go of it."""
    requeue_after: bool = False
    involuntary_requeues: int = 0
    status: int = 0
    """The wait status of the script, or of srun's or salloc's command."""
    derived_status: int = 0
    """The highest wait status among its steps."""
    step_out_of_memory: bool = False
    cancelled_by: int | None = None
    next_step: int = 0
    notices: tuple[str, ...] = ()
    """The early signal and time-limit mails that this attempt has had."""
    switch_data: bytes = b""
    expected_start: int = 0
    expected_nodes: str = ""
    """A pending job's last forecast, with its nodes as a host list."""
    qos_id: int = 1
    billing: int | None = None
    """Of its allocation, in a partition with billing weights."""
    suspended_for: SuspendedFor | None = None
    """Why it is suspended. All but an administrator's suspension end once its CPUs are free."""
    suspended_at: int = 0
    """When this attempt was last suspended or resumed."""
    suspended_seconds: int = 0
    """Of this attempt, without a suspension that still lasts."""
    suspended_before_resize: int = 0
    preempted_at: int = 0
    """When it was chosen to be cancelled or requeued."""
    grace_until: int = 0
    reservation_id: int = 0
    """Of the reservation in which it started."""
    wanted_time: int | None = None
    """Its time limit before that was lowered for this attempt."""
    accrued_from: int | None = None
    """Under a limit on the jobs that gain age: when it got a place, or 0."""
    tasks_not_accruing: int = 0

    @property
    def family(self) -> int:
        """The id that sbatch printed."""
        return self.array_id or self.id

    @property
    def accruing_since(self) -> int:
        """0 while it gains no age."""
        if self.accrued_from is None:
            return self.eligible
        return self.accrued_from if 0 < self.eligible <= self.accrued_from else 0

    @property
    def partitions(self) -> tuple[str, ...]:
        return (not self.started and self.spec.partitions) or (self.spec.partition,)

    @property
    def shown_partition(self) -> str:
        return ",".join(self.partitions) if self.spec.partitions else self.spec.partition

    @property
    def task_count(self) -> int:
        return indexes.count(self.array_tasks) if self.array_tasks else 1

    @property
    def array_task(self) -> int | None:
        """The index, where the record stands for exactly one array task."""
        tasks = self.array_tasks
        return tasks[0][0] if tasks and tasks[0][0] == tasks[-1][1] else None

    @property
    def ref(self) -> JobRef:
        return JobRef(self.family, self.array_tasks or None)

    @property
    def nodes(self) -> list[str]:
        return [share.node for share in self.allocation]

    @property
    def held(self) -> Totals:
        return self.accounted(self.allocation)

    def accounted(self, shares: tuple[Share, ...]) -> Totals:
        totals, licenses = total(shares), self.requested.licenses if shares else ()
        if self.billing is None and not licenses:
            return totals
        return msgspec.structs.replace(totals, billing=self.billing, licenses=licenses)

    @property
    def shown_state(self) -> JobState:
        if self.completing:
            return JobState.COMPLETING
        return JobState.CONFIGURING if self.configuring else self.state

    @property
    def active(self) -> bool:
        """Still in the queue."""
        return self.completing or self.state in _ACTIVE

    @property
    def under_way(self) -> bool:
        """Started, and not yet ended."""
        return self.state is JobState.RUNNING or self.state is JobState.SUSPENDED

    def time_suspended(self, now: float) -> int:
        """Seconds, in this attempt."""
        lasting = max(0, (self.ended or int(now)) - self.suspended_at) if self.suspended_for else 0
        return self.suspended_seconds + lasting

    def forget_interruptions(self) -> None:
        """Before it waits to start again."""
        self.suspended_for = None
        self.suspended_at = self.suspended_seconds = self.suspended_before_resize = 0
        self.preempted_at = self.grace_until = 0


class JobChange(Record, frozen=True):
    """What `scontrol update` may set. None leaves a field alone."""

    name: Text | None = None
    comment: Text | None = None
    account: Text | None = None
    qos: Text | None = None
    wckey: Text | None = None
    reservation: Text | None = None
    partition: Text | None = None
    time_limit: Count | None = None
    time_min: Count | None = None
    licenses: Text | None = None
    time_limit_increase: Nice | None = None
    begin: Timestamp | None = None
    nice: Nice | None = None
    priority: FixedPriority | None = None
    dependency: Dependency | None = None
    throttle: Count | None = None
    requeue: bool | None = None
    mail_events: tuple[MailEvent, ...] | None = None
    mail_user: Text | None = None
    node_count: Positive | None = None
    """Shrinks a running job, or changes a pending job's request."""
    max_nodes: Positive | None = None
    """With `node_count`, for a pending job."""
    nodes: tuple[Text, ...] | None = None
    """The nodes that a running job keeps, or that a pending job requires."""
    excluded_nodes: tuple[Text, ...] | None = None
    tasks: Positive | None = None
    cpus_per_task: Positive | None = None
    memory_per_node: Count | None = None
    memory_per_cpu: Count | None = None
    gres: dict[Text, Amount] | None = None
    """On each node, GPUs included."""
    constraint: Text | None = None
    prefer: Text | None = None
    tmp_disk: Count | None = None
    contiguous: bool | None = None
    switches: Positive | None = None
    switch_wait: Count | None = None
    end: Timestamp | None = None
    """Sets a running job's time limit so that it ends then, to the minute."""
    deadline: Timestamp | None = None
    workdir: Text | None = None
    stdout: Text | None = None
    stderr: Text | None = None
    cpus: Positive | None = None
    """In all, to be divided among its tasks."""
    min_cpus_per_node: Positive | None = None
    tasks_per_node: Positive | None = None
