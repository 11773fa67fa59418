"""Steps: the batch script, and each srun within a job."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from batchyard.model.image import Image
from batchyard.model.job import Job, JobState
from batchyard.model.process import Inheritance, Streams
from batchyard.model.profile import Profiling
from batchyard.model.record import Count, Positive, Record, Text
from batchyard.model.resources import Resources, Share

BATCH_STEP = -5
"""The batch script's step number, as in Slurm's accounting."""
EXTERN_STEP = -4
"""The step that holds a job's ssh logins."""


class StepSpec(Record, frozen=True):
    """What the dispatcher needs to place a step. What it leaves unsaid is taken from the job."""

    name: Text
    resources: Resources = Resources()
    distribution: Literal["block", "cyclic", "plane", "arbitrary"] | None = None
    """`arbitrary` puts task N on the Nth of `resources.required_nodes`."""
    plane_size: Positive = 1
    relative: Count | None = None
    exact: bool = False
    """Take only the CPUs that the tasks need, not all that the job has on the step's nodes."""
    overlap: bool = False
    time_limit: Count = 0
    kill_on_bad_exit: bool = False
    no_kill: bool = False
    reserved_ports: Positive | None = None
    profiling: Profiling | None = None
    pack: bool = False
    """A `block` layout fills its first nodes, instead of being even."""


class Program(Record, frozen=True):
    argv: tuple[bytes, ...]
    ranks: tuple[Count, ...] | None = None
    """--multi-prog: the ranks that run this, with %t and %o in `argv` filled in. None: all, as it is."""


class CpuBinding(Record, frozen=True):
    kind: Literal["none", "rank", "threads", "cores", "sockets", "ldoms", "map_cpu", "mask_cpu"]
    cpus: tuple[tuple[Count, ...], ...] = ()
    """For the last two: the host's CPUs for each local task in turn."""
    verbose: bool = False


class Terminal(Record, frozen=True):
    rows: Count
    columns: Count


class GpuBinding(Record, frozen=True):
    """Which of its step's GPUs on the node each task sees. With nothing set, all of them."""

    per_task: Positive | None = None
    tasks_per_gpu: Positive | None = None
    lists: tuple[tuple[Count, ...], ...] = ()
    """For the node's tasks in turn."""

    def of_task(self, local_rank: int, gpus: int) -> list[int]:
        """Positions among the step's GPUs. Those past the end start again from the first."""
        wanted: Iterable[int] = range(gpus)
        if self.lists:
            wanted = self.lists[local_rank % len(self.lists)]
        elif self.per_task:
            wanted = range(local_rank * self.per_task, local_rank * self.per_task + min(self.per_task, gpus))
        elif self.tasks_per_gpu:
            wanted = [local_rank // self.tasks_per_gpu]
        return list(dict.fromkeys(position % gpus for position in wanted)) if gpus else []


class TaskLaunch(Record, frozen=True):
    """How a step's tasks are run. Private to the owner and administrators."""

    programs: tuple[Program, ...]
    workdir: Text
    inheritance: Inheritance = Inheritance()
    streams: Streams = Streams()
    """Files opened on the nodes; a stream with no file goes through srun. With only `stdout` set,
    standard error goes there too."""
    input_ranks: tuple[Count, ...] | None = None
    """The ranks that get srun's standard input; None is all of them."""
    output_rank: Count | None = None
    """--output=RANK: only this task's standard output reaches srun."""
    error_rank: Count | None = None
    label: bool = False
    preserve_counts: bool = False
    """SLURM_NTASKS and the like stay the job's."""
    unbuffered: bool = False
    terminal: Terminal | None = None
    """--pty: task 0 runs on a pseudo-terminal."""
    cpu_binding: CpuBinding | None = None
    pmi: bool = False
    task_prolog: Text | None = None
    task_epilog: Text | None = None
    image: Image | None = None
    gpu_binding: GpuBinding | None = None


class StepShare(Record, frozen=True):
    """A step's part of one node."""

    node: str
    ranks: tuple[int, ...]
    cpus: tuple[int, ...]
    memory: int
    """Its limit, which is the job's unless the step asked for less."""
    gpus: tuple[int, ...] = ()
    gres: tuple[tuple[str, int], ...] = ()
    gpu_types: tuple[str, ...] = ()


class Usage(Record, frozen=True):
    """What tasks and their descendants used. Sizes are bytes; `max_` is of one task, `total_` of all."""

    tasks: int = 0
    user_seconds: float = 0.0
    system_seconds: float = 0.0
    max_rss: int = 0
    max_rss_node: str = ""
    max_rss_task: int = 0
    total_rss: int = 0
    max_virtual: int = 0
    total_virtual: int = 0
    max_read: int = 0
    total_read: int = 0
    max_written: int = 0
    total_written: int = 0
    max_major_faults: int = 0
    total_major_faults: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        peak = other if other.max_rss > self.max_rss or not self.tasks else self
        return Usage(
            self.tasks + other.tasks,
            self.user_seconds + other.user_seconds,
            self.system_seconds + other.system_seconds,
            peak.max_rss,
            peak.max_rss_node,
            peak.max_rss_task,
            self.total_rss + other.total_rss,
            max(self.max_virtual, other.max_virtual),
            self.total_virtual + other.total_virtual,
            max(self.max_read, other.max_read),
            self.total_read + other.total_read,
            max(self.max_written, other.max_written),
            self.total_written + other.total_written,
            max(self.max_major_faults, other.max_major_faults),
            self.total_major_faults + other.total_major_faults,
        )


class Step(msgspec.Struct, omit_defaults=True, gc=False):
    job: int
    attempt: int
    id: int
    spec: StepSpec
    shares: tuple[StepShare, ...]
    started: int
    state: JobState = JobState.RUNNING
    ended: int = 0
    status: int = 0
    """The worst wait status among its tasks."""
    usage: Usage = Usage()
    busy_nodes: tuple[str, ...] = ()
    """Nodes that have not yet reported its end."""
    outcome: JobState | None = None
    """The state in which it will end, once a node has reported anything but a plain exit."""
    stopping: JobState | None = None
    """Why it has been told to stop."""
    kill_at_once: bool = False
    abandoned: bool = False
    cancelled_by: int | None = None
    switch_data: bytes = b""
    suspended_seconds: int = 0
    """Without a suspension of its job that still lasts."""

    @property
    def nodes(self) -> list[str]:
        return [share.node for share in self.shares]

    @property
    def task_count(self) -> int:
        return sum(len(share.ranks) for share in self.shares)

    def time_suspended(self, job: Job, now: float) -> int:
        if not (job.suspended_for and self.busy_nodes):
            return self.suspended_seconds
        return self.suspended_seconds + max(0, int(now) - max(job.suspended_at, self.started))


def step_name(step: int) -> str:
    return "batch" if step == BATCH_STEP else "extern" if step == EXTERN_STEP else str(step)


def extern_step(job: Job, share: Share, started: int, rank: int = 0) -> Step:
    """On one node, where it has all that the job has and keeps none of it from other steps."""
    spec = StepSpec("extern", overlap=True, no_kill=True)
    part = StepShare(share.node, (rank,), share.cpus, share.memory, share.gpus, share.gres, share.gpu_types)
    return Step(job.id, job.attempt, EXTERN_STEP, spec, (part,), started)


def worst_status(*statuses: int) -> int:
    """The wait status that a shell would report as the highest number."""
    return max(statuses, key=lambda status: 128 + (status & 0x7F) if status & 0x7F else status >> 8)
