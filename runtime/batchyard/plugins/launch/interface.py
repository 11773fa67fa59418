"""What a task-launch plugin does. Nodes make one in the container service and in shepherds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

from batchyard.model.image import Image
from batchyard.model.record import Record

Environment = dict[bytes, bytes]
Trial = Callable[[Sequence[str], Mapping[str, str]], str]
"""Runs a command in an environment as an ordinary user. Returns what went wrong, or nothing."""


class Request(Record, frozen=True):
    image: Image
    """Its mounts include Batchyard's own: the script, TMPDIR and the commands."""
    scratch: str
    """The job's private folder on this node, which its other tasks use too."""
    commands: str = ""
    """A folder to add to the image's PATH."""
    gpus: bool = False


class LaunchPlugin(ABC):
    def __init__(self, options: Mapping[str, str]) -> None:  # noqa: B027
        """Raises ValueError for bad options."""

    @abstractmethod
    def probe(self, trial: Trial, scratch: str) -> str:
        """Why this node cannot run images, or nothing. It is called in a thread, and may block.

        `scratch` is a folder that `trial` may write in, and that is kept for the next probe.
        """

    @abstractmethod
    def command(self, request: Request, argv: list[bytes], environment: Environment) -> list[bytes]:
        """What to run in place of `argv`. It may change the environment, block, and raise OSError.

        It is called in the task's own process, which is already the user's and in the job's container.
        The command must pass on descriptors 0 to 3, signals and the exit status.
        """

    def own_processes(self, task: int) -> set[int]:
        """Those of the task's processes, by pid, that a signal to the whole step should pass over."""
        return set()
