"""A step's channel to its srun: numbered events, kept until they are acknowledged."""

import time
from collections import deque
from collections.abc import Callable

from msgspec.structs import replace

from batchyard.transport.streams import WINDOW_BYTES, Exchange, Finished, FromPort, Output, TasksExited

_EVENT_OVERHEAD = 128

Numbered = Output | TasksExited | Finished


def _size(event: Numbered) -> int:
    return _EVENT_OVERHEAD + (len(event.data) if isinstance(event, Output) else 0)


class Channel:
    """`full` is told whenever the window fills, or has room again."""

    def __init__(self, send: Callable[[FromPort], None], full: Callable[[bool], None]) -> None:
        self._send = send
        self._full = full
        self._number: int | None = None
        self._next_event = 0
        self._bytes = 0
        self._exchanges: deque[Exchange] = deque(maxlen=2)
        self._abandoned = False
        self.unacknowledged: deque[Numbered] = deque()
        self.last_change = time.monotonic()

    @property
    def attached(self) -> bool:
        return self._number is not None

    def attach(self, number: int, next_event: int) -> None:
        self._number = number
        self.last_change = time.monotonic()
        self.acknowledge(next_event)
        for message in (*self._exchanges, *self.unacknowledged):
            self.send(message)

    def detach(self) -> None:
        self._number = None
        self.last_change = time.monotonic()

    def abandon(self) -> None:
        self._abandoned = True
        self.acknowledge(self._next_event)

    def acknowledge(self, next_event: int) -> None:
        while self.unacknowledged and self.unacknowledged[0].number < next_event:
            self._bytes -= _size(self.unacknowledged.popleft())
            # Only here, since a stalled srun's gateway keeps repeating itself.
            self.last_change = time.monotonic()
        self._full(self._bytes >= WINDOW_BYTES)

    def send(self, message: FromPort) -> None:
        if self._number is not None:
            self._send(replace(message, channel=self._number))

    def exchange(self, round: int, part: bytes) -> None:
        self._exchanges.append(Exchange(0, round, part))
        self.send(self._exchanges[-1])

    def output(self, error: bool, data: bytes) -> None:
        self._add(Output(0, self._next_event, error, data))

    def exited(self, ranks: list[int], status: int, out_of_memory: bool) -> None:
        self._add(TasksExited(0, self._next_event, tuple(sorted(ranks)), status, out_of_memory))

    def finished(self, stopped: bool) -> None:
        self.last_change = time.monotonic()
        self._add(Finished(0, self._next_event, stopped))

    def _add(self, event: Numbered) -> None:
        if not self._abandoned:
            self._next_event += 1
            self.unacknowledged.append(event)
            self._bytes += _size(event)
            self.send(event)
            self._full(self._bytes >= WINDOW_BYTES)
