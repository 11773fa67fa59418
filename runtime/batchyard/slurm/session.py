"""What a command may do. It runs in the gateway, and reaches the user's process only through this.

If the gateway restarts, the thin client connects again and the command runs again from its start. Requests
keep their ids, so each has one effect, and buffered output is sent only at the end. A command that must
print earlier, as `sbatch --wait` does, uses `say`.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:  # sh5util needs only CommandError, and these would add a fifth to its start
    from asyncio import Task

    from batchyard.model.manifest import ClusterSpec
    from batchyard.model.process import Identity
    from batchyard.model.step import Usage
    from batchyard.slurm.interactive.process import UserProcess
    from batchyard.transport.requests import Reply, Request, StepGrant


class CommandError(Exception):
    """Ends a command. The text is whole lines for standard error, without the last line end."""

    def __init__(self, text: str, exit_code: int = 1) -> None:
        super().__init__(text)
        self.text = text
        self.exit_code = exit_code


class Session(Protocol):
    """Text is UTF-8 with surrogate escapes, so that `os.fsencode` gives the user's bytes back."""

    command: str
    identity: Identity
    host: str
    session_id: int
    umask: int
    limits: tuple[tuple[str, int], ...]
    """As in `Inheritance`."""
    raw_environment: bytes
    """As in `Inheritance`."""

    @property
    def arguments(self) -> Sequence[str]: ...

    @property
    def cwd(self) -> str:
        """Raises CommandError if the directory has been removed."""

    @property
    def environment(self) -> Mapping[str, str]: ...

    @property
    def process(self) -> UserProcess: ...

    def out(self, text: str) -> None: ...

    def err(self, text: str) -> None: ...

    async def say(self, key: str, text: str, *, error: bool = False) -> None:
        """Prints now, after what is buffered, and returns once it is written.

        Unless the key is empty, nothing is printed if it was said before a restart.
        """

    async def call(self, request: Request[Reply], *, key: str = "") -> Reply:
        """Waits through a restart of the dispatcher, and raises RequestError.

        The request's id is made from `key`, by default from its type and how many of them came before.
        """

    async def hold(
        self, request: Request[Reply], key: str, release: Callable[[Reply], Request[Any]]
    ) -> Reply:
        """A call that takes something, which `release` gives back when the command ends or its process dies.

        From then on the command waits for an absent dispatcher or gateway without limit.
        """

    def be_patient(self) -> None:
        """Waits without limit from now on, as after `hold`."""

    def let_go(self, key: str) -> None:
        """What was held needs no release."""

    def leave_running(self, job: int, task: Task[Any]) -> None:
        """Lets the last of a step's bookkeeping outlast the command."""

    async def catch_up(self, job: int) -> None:
        """Waits a little for what this user's earlier commands left running for the job."""

    async def cluster_name(self) -> str: ...

    async def cluster_spec(self) -> ClusterSpec:
        """Perhaps a few seconds old."""

    async def host_address(self) -> str:
        """This host's, on the cluster's network."""

    async def login_shell(self) -> str: ...

    async def read_file(self, path: str | None, limit: int) -> bytes:
        """Read by the user's process; None is its standard input. Returns at most `limit` + 1 bytes, and
        raises OSError."""

    async def write_file(self, path: str, data: bytes, mode: int) -> None:
        """Replaces the file, as the user. Raises OSError."""

    async def user_id(self, name: str) -> int | None:
        """For a name or a number. The directory is asked off the event loop."""

    async def group_id(self, name: str) -> int | None: ...

    async def full_name(self, user: str) -> str:
        """Empty if the directory has none."""

    async def measure(self, grant: StepGrant) -> dict[str, tuple[Usage, tuple[int, ...]]]:
        """A running step's usage and pids, from each of its nodes that answers."""


Command = Callable[[Session], Awaitable[int]]
"""Returns the exit code. A RequestError that it lets through is printed as `COMMAND: error: TEXT`."""
