"""What srun and salloc need of the user's process and of the nodes, beyond what other commands do.

Each operation may be repeated when a command runs again after the gateway's restart, with no second effect.
"""

from collections.abc import Callable, Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol

from batchyard.model.node import Address
from batchyard.model.step import Terminal
from batchyard.transport.streams import FromPort, ToPort


class Stream(IntEnum):
    STDIN = 0
    STDOUT = 1
    STDERR = 2
    INPUT_FILE = 3
    OUTPUT_FILE = 4
    ERROR_FILE = 5


class FileFacts(NamedTuple):
    """All 0 from a command that an earlier release started."""

    size: int = 0
    mode: int = 0
    modified: int = 0


class Channel(Protocol):
    number: int

    def send(self, frame: ToPort) -> None:
        """Does nothing once the link has broken."""

    def close(self) -> None: ...


class UserProcess(Protocol):
    def recall(self, key: str) -> bytes | None:
        """What `write` last noted under this key, perhaps through an earlier gateway."""

    def write(
        self,
        stream: Stream,
        data: bytes,
        key: str = "",
        note: bytes = b"",
        done: Callable[[int], None] | None = None,
    ) -> None:
        """Writes the data and keeps the note, both or neither. `done` gets the write's errno."""

    async def open(self, stream: Stream, path: str, flags: int) -> FileFacts:
        """Raises OSError."""

    def catch_signals(self, numbers: Iterable[int]) -> None: ...

    async def next_signal(self) -> int: ...

    async def read_input(self, stream: Stream, offset: int) -> tuple[int, bytes]:
        """The next piece at or after this offset, and where it starts. It is empty at the end."""

    async def terminal_size(self) -> Terminal | None: ...

    def make_terminal_raw(self) -> None:
        """Until the process exits."""

    async def run_child(self, arguments: Sequence[str], environment: bytes, directory: str) -> int:
        """Returns its wait status. Raises OSError if no process can be made."""

    async def run_once(self, key: str, arguments: Sequence[bytes], environment: bytes) -> int:
        """A program's exit code. It runs once for each key, whichever gateway asks. Raises OSError."""

    def signal_child(self, number: int) -> None: ...

    async def open_channel(
        self, node: str, address: Address, receive: Callable[[FromPort | None], None]
    ) -> Channel:
        """`receive` gets None when the link breaks. Raises OSError."""
