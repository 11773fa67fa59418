"""What a switch plugin provides. Every operation does nothing until a plugin overrides it.

The dispatcher and each node make their own instance, and share only the bytes that the dispatcher's side
returns for a job or a step. Plugins are loaded into every shepherd, so they import little.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, NamedTuple, TypeVar

import msgspec

from batchyard.model.job import Job
from batchyard.model.section import Section
from batchyard.model.step import Step

Options = Mapping[str, str | int | bool]
Environment = dict[bytes, bytes]
Settings = TypeVar("Settings", bound=Section)


class SwitchExhausted(Exception):
    """No port, VNI or channel is free now. With `ever`, the request can never be met."""

    def __init__(self, detail: str, *, ever: bool = False) -> None:
        super().__init__(detail)
        self.ever = ever


def read_options(options: Options, kind: type[Settings]) -> Settings:
    """Raises ValueError for an unknown or mistyped option."""
    try:
        return msgspec.convert(options, kind, strict=False)
    except msgspec.ValidationError as error:
        known = ", ".join(field.encode_name for field in msgspec.structs.fields(kind)) or "none"
        raise ValueError(f"{str(error).replace('`$.', '`')} (its options: {known})") from None


class JobOnNode(NamedTuple):
    job: Job
    node: str
    data: bytes
    """From `start_job`."""
    channel: int | None


class TaskPlace(NamedTuple):
    rank: int
    local_rank: int
    node_index: int
    node_count: int
    task_count: int


class NodeStep:
    """One step on one node. Its shepherd calls these in order, with the container service's privileges.

    Failures are OSError.
    """

    def prepare(self) -> None:
        pass

    def set_up_files(self) -> None:
        """The shepherd may enter a mount namespace here, if `clean_up` leaves it: other steps follow."""

    def initialise(self) -> None:
        pass

    def attach(self, environment: Environment, task: TaskPlace) -> None:
        """May change the task's environment, before the task is forked."""

    def clean_up(self) -> None:
        """Follows a failure above too. If the shepherd died, the service calls it on a new instance."""


class SwitchPlugin:
    """The dispatcher's core calls all but the last two methods, so those must not block."""

    id: ClassVar[int]
    """At least 100, and unique among installed plugins."""
    serves_batch_steps = False
    """Whether batch scripts need `start_step` and a NodeStep too."""

    def __init__(self, options: Options) -> None:
        """Raises ValueError for bad options."""
        read_options(options, Section)

    def save(self) -> bytes:
        """Called for every commit that follows a change, and stored with it. Keep it small: what a job or a
        step holds belongs in its own data, which `recover_job` and `recover_step` hand back."""
        return b""

    def restore(self, state: bytes) -> None:
        """Not called on a clean start."""

    def recover_job(self, job: Job, data: bytes) -> None:
        """After `restore`, for each job that `start_job` gave data and that has not finished ending."""

    def recover_step(self, job: Job, step: Step, data: bytes) -> None:
        """Likewise for each step, which still runs on `step.busy_nodes`."""

    def can_start(self, job: Job) -> bool:
        """A dry run of `start_job`, before the job has an allocation. A job that cannot start waits."""
        return True

    def start_job(self, job: Job, done: Callable[[], None]) -> tuple[bytes, bool]:
        """The job's data, and whether it is set up already. If not, call `done` later, from any thread;
        until then, a restart repeats this call."""
        return b"", True

    def channel(self, job: Job, node: str) -> int | None:
        """Asked for each node after `start_job`. It reaches the node as `JobOnNode.channel`."""
        return None

    def begin_steps(self, job: Job) -> None:
        """Precedes the first `start_step` or `recover_step` of the job on this instance."""

    def start_step(self, job: Job, step: Step, hosts: Mapping[str, str]) -> bytes:
        """The step's data, of which each node gets a copy. `hosts` gives each node's address.

        Raises SwitchExhausted, having taken nothing.
        """
        return b""

    def end_step(self, job: Job, step: Step, nodes: Sequence[str]) -> None:
        """The step has ended on these nodes, or they are lost. It may be repeated."""

    def end_steps(self, job: Job) -> None:
        """Pairs with `begin_steps`, just before `end_job`. Free whatever the job's steps still hold."""

    def end_job(self, job: Job, done: Callable[[], None]) -> bool:
        """Whether it is done. If not, call `done` later, from any thread, to be asked again. It may be
        repeated."""
        return True

    def node_step(self, place: JobOnNode, step: Step, data: bytes) -> NodeStep:
        """On a node. `data` is from `start_step`, or empty if the step began under another plugin."""
        return NodeStep()

    def clean_up_job(self, place: JobOnNode) -> None:
        """On a node, once the job's processes are gone, if the job has data. It may be repeated."""
