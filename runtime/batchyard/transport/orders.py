"""The conversation between the dispatcher and a node's container service.

A node registers with all that it holds, and the dispatcher answers with whatever is missing. After that
the link is ordered and reliable, or it breaks and they start again. Every order and report may be
repeated without harm. A node keeps a job, and each ended step, in its spool until told to forget it.
"""

from typing import Literal

from batchyard.model.job import Job, JobState, Script, TailBytes
from batchyard.model.manifest import Containers, HealthCheck, Images, NodeSet, Profiles, Switch, Timeouts
from batchyard.model.node import Address
from batchyard.model.record import Record
from batchyard.model.step import Step, TaskLaunch, Usage


class Message(Record, frozen=True, tag=True):
    pass


class JobReady(Message, frozen=True):
    """Its container exists and its prolog has passed. Sent where StartJob's job is `configuring`."""

    job: int
    attempt: int


class StepEnded(Message, frozen=True):
    job: int
    attempt: int
    step: int
    ended: int
    status: int = 0
    """The worst wait status among the node's tasks."""
    cause: Literal["exited", "stopped", "out_of_memory", "launch_failed", "lost"] = "exited"
    """`stopped`: an order to end it found tasks alive. `launch_failed`: through the user's fault, such
    as an output file that cannot be opened. `lost`: through the node's, such as a dead shepherd."""
    usage: Usage = Usage()
    tail: TailBytes = b""
    """Private. Of a script with `keep_tail`: the end of its output, or why it could not be launched."""


class TaskFailed(Message, frozen=True):
    """A task of a step with `kill_on_bad_exit` exited badly, or a task called MPI_Abort."""

    job: int
    attempt: int
    step: int
    aborted: bool = False
    """The others get SIGKILL without SIGTERM first."""


class LoginBegan(Message, frozen=True):
    """The job's extern step has begun here. On registering, the step's being held says so."""

    job: int
    attempt: int


class JobEnded(Message, frozen=True):
    """No process of the job is left here, and its epilog has run. It follows all its steps' ends.

    A node ends a job when ordered to, when the batch script ends, and when it cannot set the job up.
    """

    job: int
    attempt: int
    setup_failed: bool = False
    """The prolog or the container failed, so nothing of the user's ran here."""


class NodeFault(Message, frozen=True):
    """Drains the node. It is repeated on registering, until the job that caused it is forgotten."""

    reason: str


Report = JobReady | LoginBegan | StepEnded | TaskFailed | JobEnded | NodeFault


class HeldJob(Record, frozen=True):
    job: int
    attempt: int
    steps: tuple[int, ...] = ()
    """Every step that was accepted and is not yet forgotten."""
    record: Job | None = None
    step_records: tuple[Step, ...] = ()
    """These two can be large, so they are sent only after a Refused that wants them."""


class Register(Message, frozen=True):
    """A node's first message. Its name is that of its certificate."""

    incarnation: str
    """Changes when the node may have lost what it was given: a reboot, or a new spool."""
    address: Address
    epoch: int
    """The highest that it has obeyed."""
    jobs: tuple[HeldJob, ...] = ()
    reports: tuple[Report, ...] = ()
    """All that it has said about those jobs, again and in order."""
    system: str = ""
    architecture: str = ""
    booted: int = 0
    service_started: int = 0
    suspends: bool = False
    """Its release knows the states SUSPENDED and PREEMPTED."""


class Finding(Record, frozen=True):
    """The outcome of one run of a node's check."""

    time: float
    problem: str = ""


class Heartbeat(Message, frozen=True):
    """Sent on being configured, and then every `timeouts.heartbeat`. A node takes jobs after its first."""

    sent: float
    """The node's monotonic clock, echoed in Lease."""
    container_plugin: str = ""
    witnesses: tuple[str, ...] = ()
    """The names in the last Witnesses that it got."""
    load: float = 0.0
    free_memory: int = 0
    has_profiles: bool = False
    """Ended jobs have left profiles here for the merger."""
    checking: bool = False
    """The service's first checks are still running, so it should be given no job yet."""
    health: Finding | None = None
    gpu_shortage: str = ""
    image_problem: str = "its release of Batchyard is too old"


class Received(Message, frozen=True):
    orders: int
    """How many orders it has taken on this link. Welcome, Refused and Lease are not orders."""


FromNode = Register | Heartbeat | Received | Report


class Welcome(Message, frozen=True):
    """The answer to Register. A node refuses an epoch below the highest that it has obeyed."""

    epoch: int
    stale: tuple[tuple[int, int], ...] = ()
    """Jobs and attempts that are no longer its own: killed without being thawed, then reported ended."""


class Refused(Message, frozen=True):
    reason: str
    removed: bool = False
    """The manifest does not have this node."""
    want_records: bool = False
    """The store was restored from a backup: register again, with the held jobs' records."""


class Lease(Message, frozen=True):
    """The node's jobs may run until `timeouts.lease` after this time on its own clock."""

    sent: float


class Configure(Message, frozen=True):
    """The first order on a link, and repeated when the manifest changes."""

    cluster: str
    node_set: NodeSet
    containers: Containers
    switch: Switch
    timeouts: Timeouts
    profiles: Profiles = Profiles()
    health_check: HealthCheck = HealthCheck()
    images: Images = Images()
    switch_path: str = ""
    check_gpus: bool = True
    task_prolog: str = ""
    task_epilog: str = ""
    node_limits: tuple[str, ...] = ()


class Witnesses(Message, frozen=True):
    """The nodes to ask when the dispatcher is silent, perhaps including this one.

    If more than half of them have lost it too it is absent, and the node extends its own lease. The
    dispatcher gives a node up only while it hears from at least half, so the two never both happen.
    """

    nodes: dict[str, Address]


class StartJob(Message, frozen=True):
    """Makes the job's container and runs the prolog. A repeat updates the record, and so suspends
    or resumes the job as its state says.
    """

    job: Job


class StartStep(Message, frozen=True):
    """Follows the job's StartJob, and waits on the node for the prolog."""

    step: Step
    work: Script | None = None
    launch: TaskLaunch | None = None
    """Exactly one of `work` (the batch step's) and `launch` is given."""
    credential: bytes = b""


class SignalSteps(Message, frozen=True):
    job: int
    attempt: int
    signal: int
    target: Literal["steps", "batch", "all"] | int
    id: str
    """A repeat with the same id is not delivered again."""


class EndStep(Message, frozen=True):
    """SIGCONT and SIGTERM, then SIGKILL after `timeouts.kill_wait`."""

    job: int
    attempt: int
    step: int
    why: JobState
    at_once: bool = False
    abandoned: bool = False
    """Its srun is gone, so nobody will take its output."""


class EndJob(Message, frozen=True):
    """Ends every step as EndStep does. A job that the node does not hold is reported ended."""

    job: int
    attempt: int
    why: JobState


class Forget(Message, frozen=True):
    """The step's end, or the job's, is in the store."""

    job: int
    attempt: int
    step: int | None = None


Order = Configure | Witnesses | StartJob | StartStep | SignalSteps | EndStep | EndJob | Forget
ToNode = Welcome | Refused | Lease | Order
