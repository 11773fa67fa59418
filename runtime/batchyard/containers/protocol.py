"""What the service and its shepherds tell each other, and what both keep in the spool.

Shepherds outlive the service, so an upgraded service meets older shepherds and files. It gives new work only
to shepherds of its own.
"""

from typing import Literal

import msgspec

from batchyard.model.image import Image
from batchyard.model.job import Job, JobState, Script
from batchyard.model.manifest import Timeouts
from batchyard.model.profile import Source
from batchyard.model.record import Record
from batchyard.model.step import Step, TaskLaunch
from batchyard.plugins.container.interface import ContainerSpec
from batchyard.transport import streams
from batchyard.transport.orders import NodeFault, StepEnded, TaskFailed

VERSION = 1
MAX_MESSAGE_BYTES = 1 << 30

PROLOG = -10
EPILOG = -11
HOOKS: dict[int, Literal["prolog", "epilog"]] = {PROLOG: "prolog", EPILOG: "epilog"}
"""Hooks are run and recorded as steps with these numbers, so they too run once and survive a restart."""


class Plugins(Record, frozen=True):
    """A job keeps the plugins that it started with. Classes are given as `module:class`."""

    node: str
    container: str
    folder: str
    container_options: tuple[tuple[str, str], ...] = ()
    switches: tuple[str, ...] = ()
    switch_options: tuple[tuple[str, str | int | bool], ...] = ()
    debug: tuple[str, ...] = ()


class JobRecord(Record, frozen=True):
    version: int
    job: Job
    cluster: str
    plugins: Plugins
    container: ContainerSpec
    tmpdir: str
    gpus: tuple[int, ...] | None = None
    """The job's, or None on a node that has none."""
    prolog: str = ""
    epilog: str = ""
    task_prolog: str = ""
    task_epilog: str = ""
    pausable: bool = False
    """False where a release whose shepherds know no Pause began the job."""
    switch_path: str = ""
    node_limits: tuple[str, ...] = ()


class Claim(Record, frozen=True):
    """Begins a step's file. Whoever creates that file is the only one to run the step."""

    version: int
    shepherd: str
    step: Step | None = None
    credential: bytes = b""


class ProfilePlan(Record, frozen=True):
    folder: str
    """The user's own."""
    stem: str
    intervals: dict[Source, int]
    gpus: dict[int, int] = msgspec.field(default_factory=dict)
    """The node's number for each of the step's GPUs, by the minor number of its device file."""


class ImagePlan(Record, frozen=True):
    image: Image
    plugin: str
    """As `module:class`."""
    options: dict[str, str]


class Message(Record, frozen=True, tag=True):
    pass


class Launch(Message, frozen=True):
    record: JobRecord
    number: int
    timeouts: Timeouts
    step: Step | None = None
    """None for a hook."""
    work: Script | None = None
    tasks: TaskLaunch | None = None
    credential: bytes = b""
    cpus: tuple[int, ...] = ()
    """The step's host CPUs; none means no confinement."""
    commands: str = ""
    profile: ProfilePlan | None = None
    image: ImagePlan | None = None


class Stop(Message, frozen=True):
    why: JobState
    at_once: bool = False
    abandoned: bool = False
    stale: bool = False
    """The job may be running elsewhere, so nothing of this attempt may run or write again."""


class Deliver(Message, frozen=True):
    signal: int
    id: str
    shell_only: bool = False


class Pause(Message, frozen=True):
    """The job is suspended, or no longer is. Its tasks run only with a lease too."""

    suspended: bool


class Renewed(Message, frozen=True):
    """The lease ran out and has been renewed. It follows any stale Stop, which reading a file could not."""


class Join(Message, frozen=True):
    """For an extern step: take this process in."""

    pid: int
    started: int


class Joined(Message, frozen=True):
    pid: int
    problem: str = ""
    environment: dict[bytes, bytes] = {}


class Hello(Message, frozen=True):
    """Answers a new service, once all that the last one sent has been acted on."""

    version: int


class Ended(Message, frozen=True):
    """Also ends the step's file."""

    report: StepEnded
    fault: str = ""
    unstarted: bool = False
    """Nothing of the user's ran, through the node's fault."""


class Declined(Message, frozen=True):
    """Another shepherd has claimed the step."""


ToShepherd = Launch | Join | Stop | Pause | Deliver | Renewed | streams.ToPort
FromShepherd = Hello | Joined | Ended | Declined | TaskFailed | NodeFault | streams.FromPort
