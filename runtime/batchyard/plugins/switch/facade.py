"""What the dispatcher and shepherds call. These pick the plugin, and wrap and unwrap its data."""

from collections.abc import Callable, Mapping, Sequence

from batchyard.model.job import Job
from batchyard.model.manifest import Switch
from batchyard.model.step import Step


class SwitchExhausted(Exception):
    """No port, VNI or channel is free now. With `ever`, the request can never be met."""

    def __init__(self, detail: str, *, ever: bool = False) -> None:
        super().__init__(detail)
        self.ever = ever


class DispatcherSwitch:
    """Does no I/O, since the dispatcher's core calls it. Raises PluginError for bad settings.

    `state` is what `save` last returned, or None to start clean. `settled` is called, from any thread, with
    the id of a job whose start or end the plugin finished later.
    """

    def __init__(self, settings: Switch, state: bytes | None, settled: Callable[[int], None]) -> None:
        self.serves_batch_steps = False

    def save(self) -> bytes | None:
        """The state, if it has changed since the last call."""
        return None

    def can_start(self, job: Job) -> bool:
        """A dry run, before the job has an allocation."""
        return True

    def start_job(self, job: Job) -> tuple[bytes, bool]:
        """The job's data, and whether it is set up already. Repeated after a restart if it was not."""
        return b"", True

    def start_step(self, job: Job, step: Step, hosts: Mapping[str, str]) -> bytes:
        """The step's data. `hosts` gives each node's address. Raises SwitchExhausted."""
        return b""

    def end_step(self, job: Job, step: Step, nodes: Sequence[str]) -> None:
        """The step has ended on these nodes, or they are lost."""

    def end_job(self, job: Job) -> bool:
        """Whether it is done already. Repeated after a restart if it was not."""
        return True


class StepSwitch:
    """One step on one node, in its shepherd. Failures are OSError."""

    def set_up(self) -> None:
        """Prepares for the step, sets up its file system and initialises it, before any task."""

    def attach(self, environment: dict[bytes, bytes], rank: int, local_rank: int) -> None:
        """Adds to a task's environment, before it is forked."""

    def clean_up(self) -> None:
        """Also called on a new instance, by the service, for a step whose shepherd died."""


class NodeSwitch:
    """Made in the service and in the shepherds' parent, so it imports little."""

    @staticmethod
    def resolve(settings: Switch) -> tuple[str, ...]:
        """The plugins to load, as `module:class`. Called by the service; raises PluginError."""
        return ()

    def __init__(self, plugins: tuple[str, ...], options: Mapping[str, str | int | bool], node: str) -> None:
        pass

    def step(self, job: Job, step: Step) -> StepSwitch:
        return StepSwitch()

    def end_job(self, job: Job) -> None:
        """Called by the service once the job's processes are gone. It may be repeated."""
