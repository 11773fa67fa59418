"""What a gateway may ask of the dispatcher, on behalf of a user.

Each request names the type of its reply. A refusal is a RequestError instead.
"""

from typing import Generic, Literal, TypeVar, get_args

import msgspec
from msgspec.structs import replace

from batchyard.model.accounts import Amendment, Edit, Roster
from batchyard.model.audit import AuditQuery, Entry
from batchyard.model.diagnosis import Diagnosis
from batchyard.model.errors import ErrorCode
from batchyard.model.factors import Priorities, Shares
from batchyard.model.filters import JobFilter
from batchyard.model.job import Job, JobChange, JobRef, JobSpec, Script
from batchyard.model.manifest import BatchCluster, Partition
from batchyard.model.node import Address, Node
from batchyard.model.page import Page
from batchyard.model.preemption import PartitionState
from batchyard.model.process import Identity
from batchyard.model.qos import Consumption
from batchyard.model.record import Count, Record, SignalNumber, Text, Timestamp
from batchyard.model.reservation import Reservation, ReservationChange
from batchyard.model.statements import Statement, StatementQuery
from batchyard.model.step import Step, StepSpec, TaskLaunch
from batchyard.model.summary import Summary
from batchyard.model.topology import SwitchView

Reply = TypeVar("Reply")


class Request(Record, Generic[Reply], frozen=True, tag=True):
    @classmethod
    def reply_type(cls) -> type[Reply]:
        reply: type[Reply] = get_args(vars(cls)["__orig_bases__"][0])[0]
        return reply


class Done(Record, frozen=True):
    pass


class Failure(Record, frozen=True):
    code: ErrorCode
    detail: str
    subject: str = ""
    """The job that it concerns, where a request is about several."""


class Outcome(Record, frozen=True):
    """The reply to a request about several jobs, each of which succeeds or fails alone."""

    affected: int = 0
    failures: tuple[Failure, ...] = ()
    notes: tuple[str, ...] = ()
    """From the site's policy."""


class Submission(Record, frozen=True):
    spec: JobSpec
    script: Script | None = None
    """None asks for a bare allocation, as srun and salloc do."""


class Submitted(Record, frozen=True):
    ids: tuple[int, ...]
    started: Job | None = None
    """A bare allocation that has its nodes at once, which saves asking. For `test_only`, the job as it would
    be queued, on nodes that could run it, and with its expected start if there is one."""
    notes: dict[int, tuple[str, ...]] = {}
    """From the site's policy, by the submission's place in the request."""


class Submit(Request[Submitted], frozen=True):
    """All of them are queued, or none."""

    submissions: tuple[Submission, ...]
    test_only: bool = False
    """Check them and queue nothing. The ids are those that they would have had."""


class Jobs(Record, frozen=True):
    jobs: list[Job]
    steps: list[Step] = []
    imported: dict[str, list[bytes]] = {}
    """By cluster, MessagePack lists of `Run`, in order. Only the period and the job ids are applied."""
    next_page: Page | None = None


class GetJobs(Request[Jobs], frozen=True):
    """The queue, in no particular order. States are matched with `shown_state`, and with none given only
    active jobs match. A record of several array tasks is narrowed to those that `refs` name.
    """

    filter: JobFilter = JobFilter()
    finished: bool = False
    """With no states given, include recently finished jobs too."""
    steps: bool = False
    """Include the running steps of those jobs."""
    forecast: bool = False
    """Wait for fresh expected starts, instead of taking the last that were worked out."""
    page: Page | None = None
    """None asks for all at once."""


class GetHistory(Request[Jobs], frozen=True):
    """Accounting rows, ordered by id and segment, of jobs that existed between the two times.

    Of the filter's states, PENDING and RUNNING match rows that were so at some time in that period;
    the others match rows that ended so within it.
    """

    filter: JobFilter = JobFilter()
    since: Timestamp = 0
    until: Timestamp | None = None
    duplicates: bool = False
    """Every attempt and resize, not only a job's last row."""
    steps: bool = False
    own: bool = True
    imported: tuple[Text, ...] = ()
    """Clusters, or `all`, whose imported jobs are wanted too."""


class GetScript(Request[Script], frozen=True):
    """For the owner and administrators, while squeue knows the job."""

    job: JobRef


class WaitReady(Request[Job], frozen=True):
    """Replies once the job's nodes are ready, or it has ended."""

    job: JobRef
    configuring: bool = False
    """Reply as soon as it has its nodes, ready or not."""


class WaitEnded(Request[Jobs], frozen=True):
    """Replies once all have left the queue for good, with the last row of each job and task."""

    jobs: tuple[JobRef, ...]


class Cancel(Request[Outcome], frozen=True):
    """Without `refs`, jobs that the caller may not cancel are passed over silently."""

    filter: JobFilter


class Signal(Request[Outcome], frozen=True):
    filter: JobFilter
    signal: SignalNumber
    target: Literal["steps", "batch", "all"] | int = "steps"
    """Every step but the script; the batch shell alone; everything; or one step by number."""


class CancelStep(Request[Done], frozen=True):
    job: JobRef
    step: int
    at_once: bool = False
    """SIGKILL now, without SIGTERM first."""
    abandoned: bool = False
    """Its srun is gone, so nobody will take its output."""


class Hold(Request[Outcome], frozen=True):
    filter: JobFilter
    as_user: bool = False
    """An administrator's hold that the owner may release."""


class Release(Request[Outcome], frozen=True):
    filter: JobFilter


class Requeue(Request[Outcome], frozen=True):
    filter: JobFilter
    hold: bool = False


class Suspend(Request[Outcome], frozen=True):
    filter: JobFilter


class Resume(Request[Outcome], frozen=True):
    """A job whose CPUs are in use stays suspended until they are free, and no newcomer gets them."""

    filter: JobFilter


class Update(Request[Outcome], frozen=True):
    filter: JobFilter
    change: JobChange


class Relinquish(Request[Done], frozen=True):
    """Ends a bare allocation, whose command ended with this wait status."""

    job: int
    status: Count = 0


class StepGrant(Record, frozen=True):
    step: Step
    addresses: tuple[Address, ...]
    """Where each of the step's nodes serves its streams, in the order of its shares."""
    credential: bytes


class CreateStep(Request[StepGrant], frozen=True):
    """Places a step and launches it. It lasts only while it is attended."""

    job: int
    spec: StepSpec
    launch: TaskLaunch
    wait: bool = False
    """Wait for the job to be ready and for CPUs or ports, instead of NODES_BUSY or SWITCH_BUSY."""


class GetStep(Request[StepGrant], frozen=True):
    """A step as it is now, with its nodes' present addresses. For the owner and administrators."""

    job: int
    attempt: int
    step: int
    wait: bool = False
    """Reply once it has ended."""


class Attend(Request[Done], frozen=True):
    """The srun or salloc process of this allocation, or of this step, is alive."""

    job: int
    step: int | None = None


class Cluster(Record, frozen=True):
    manifest: BatchCluster
    nodes: list[Node]
    address: Address
    started: int
    epoch: int
    next_job_id: int
    store_problem: str = ""
    jobs: dict[str, int] = {}
    """Jobs and array tasks in the queue, by shown state in lower case. Only with `nodes`."""
    reservations: list[Reservation] = []
    partition_states: dict[str, PartitionState] = {}
    """Those that `scontrol update` has set, in place of the manifest's."""

    @property
    def partitions(self) -> list[Partition]:
        """With their present states."""
        declared = self.manifest.spec.partitions
        return [replace(each, state=self.partition_states.get(each.name, each.state)) for each in declared]


class Switches(Record, frozen=True):
    switches: list[SwitchView]


class GetTopology(Request[Switches], frozen=True):
    pass


class GetCluster(Request[Cluster], frozen=True):
    nodes: bool = True


NodeOrder = Literal["drain", "down", "resume", "undrain", "power_up", "power_down"]


class SetNodes(Request[Done], frozen=True):
    """`undrain` clears only a drain; `resume` also clears down. None changes only the reason."""

    nodes: tuple[Text, ...]
    state: NodeOrder | None
    reason: Text = ""
    tag: Text = ""
    """For programs, with `drain` and `undrain`: passes over nodes that are drained under any other tag."""


class SetPartition(Request[Done], frozen=True):
    name: Text
    state: PartitionState


class Reserve(Request[Reservation], frozen=True):
    name: Text
    """A new one with none is given one."""
    change: ReservationChange
    create: bool = False


class DeleteReservation(Request[Done], frozen=True):
    name: Text


class Evacuate(Request[Done], frozen=True):
    """For the program that runs a node's machine. Its jobs are stopped and requeued, as if it had failed.

    It does nothing unless the node is still in this incarnation.
    """

    node: Text
    incarnation: Text
    gone: bool = False
    """Every process there is known to have ended, so nothing need wait for the node timeout."""


class Reconfigure(Request[Done], frozen=True):
    """A bad manifest changes nothing. A restart reads the file, so keep that the same."""

    manifest: bytes | None = None
    """None reads the dispatcher's manifest file again."""


class News(Record, frozen=True):
    cursor: str
    summaries: list[Summary]
    whole: bool = False
    """The cursor was empty or too old, so these are all that squeue knows. History has the others."""


class Watch(Request[News], frozen=True):
    """Replies once a submission that has an origin has changed since the cursor of the last reply."""

    cursor: Text = ""


class Quiesce(Request[Done], frozen=True):
    """Before a shutdown: starts nothing more until the dispatcher restarts, requeues running jobs that
    allow it, cancels the other running ones, and replies once the responding nodes are idle.
    """


class ChangeAccounts(Request[Amendment], frozen=True):
    edit: Edit
    test_only: bool = False
    """Say what it would do, and do nothing."""


class LoadAccounts(Request[Done], frozen=True):
    """Another system's accounts, all or none. Rows replace those of the same names, whatever their ids."""

    roster: Roster
    usage: list[Consumption] = []
    """Each replaces what its user or QOS had. Without `at`, it is as of now."""
    next_job_id: Count = 0
    """Ignored unless it is higher than the present one."""


class GetShares(Request[Shares], frozen=True):
    pass


class GetPriorities(Request[Priorities], frozen=True):
    """Of eligible pending jobs, once for each of their partitions."""

    filter: JobFilter = JobFilter()
    jobs: bool = True
    """False asks only for the weights."""
    page: Page | None = None


class Top(Request[Outcome], frozen=True):
    filter: JobFilter


class GetStatements(Request[list[Statement]], frozen=True):
    """Accounts and usage, up to the present."""

    query: StatementQuery


class RunRollup(Request[Done], frozen=True):
    """Replies once `batchyard rollup --once` has ended. Paths are those of the dispatcher's host."""

    since: Timestamp = 0
    until: Timestamp = 0
    archive: Text = ""
    keep_days: Count = 0
    load: Text = ""


class GetAudit(Request[list[Entry]], frozen=True):
    """Oldest first. Anybody but an administrator gets only the entries about their own jobs."""

    query: AuditQuery = AuditQuery()


class Explanation(Record, frozen=True):
    sentence: str


class Explain(Request[Explanation], frozen=True):
    """Why a job waits, or what it does instead."""

    job: JobRef


class GetDiagnosis(Request[Diagnosis], frozen=True):
    pass


class ResetDiagnosis(Request[Done], frozen=True):
    pass


AnyRequest = (
    Submit | GetJobs | GetHistory | GetScript | WaitReady | WaitEnded | Cancel | Signal | CancelStep | Hold
    | Release | Requeue | Update | Relinquish | CreateStep | GetStep | Attend | GetCluster | SetNodes
    | Evacuate | Reconfigure | Quiesce | Watch | ChangeAccounts | GetStatements | RunRollup
    | GetTopology | GetAudit
    | LoadAccounts | GetShares | GetPriorities | Top
    | Suspend | Resume | SetPartition | Reserve | DeleteReservation
    | Explain | GetDiagnosis | ResetDiagnosis
)  # fmt: skip


class Call(Record, frozen=True, tag=True):
    number: int
    """Pairs the answer with the call on one link."""
    request_id: Text
    """The same on a retry, so that the request has one effect."""
    caller: Identity
    request: msgspec.Raw
    """Decoded apart, so that a malformed request fails alone and not the link."""


class Abandon(Record, frozen=True, tag=True):
    """Nobody waits for this call's answer any longer."""

    number: int


class Answer(Record, frozen=True, tag=True):
    number: int
    reply: msgspec.Raw = msgspec.Raw()
    failure: Failure | None = None


class Ping(Record, frozen=True, tag=True):
    """Sent by a gateway and echoed by the dispatcher, to tell a paused one from a slow answer."""
