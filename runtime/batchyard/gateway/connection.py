"""One client's connection to the gateway's socket. Nothing here waits for the client, or trusts it."""

import asyncio
import os
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any, cast

from batchyard.gateway import thin
from batchyard.gateway.identity import peer_credentials
from batchyard.gateway.services import Services
from batchyard.model.limits import MAX_REQUEST_BYTES
from batchyard.transport.framing import FrameError, FrameReader

_IDLE_SECONDS = 60
"""For a client to send its first frame, and to take its last. One that was merely stopped starts again."""
_MAX_UNANSWERED = 1 << 20
_MAX_UNREAD_BYTES = 128 << 20
"""Of one user's last frames. Past it, the oldest are treated as if their time were up."""

Serve = Callable[["Connection", int, list[bytes]], Coroutine[Any, Any, None]]
Answered = Callable[[int, bytes], None]


class Connection(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, services: Services, serve: Serve) -> None:
        self.services = services
        self._serve = serve
        self._reader = FrameReader(MAX_REQUEST_BYTES + 4096)
        self._task: asyncio.Task[None] | None = None
        self._unanswered: deque[Answered | None] = deque()
        self.signals: deque[int] = deque(maxlen=64)
        """Kept here, since they may come before a command that is run again is ready for them."""
        self.on_event: Callable[[int, list[bytes]], None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._timer = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._transport.abort)
        self.uid, self.gid, self.groups = peer_credentials(transport.get_extra_info("socket").fileno())
        self.services.connections[self.uid] += 1
        if self.services.connections[self.uid] > self.services.connections_per_user:
            self.refuse(
                f"one user may run at most {self.services.connections_per_user} commands at once here"
            )

    def connection_lost(self, exc: Exception | None) -> None:
        self.services.connections[self.uid] -= 1
        self.services.unread.get(self.uid, {}).pop(self._transport, None)
        self._timer.cancel()
        self._unanswered.clear()
        self.on_event = None
        if self._task:
            self._task.cancel()
            self._task = None

    def data_received(self, data: bytes) -> None:
        try:
            for body in self._reader.feed(data):
                kind, fields = thin.unpack(body)
                self._received(kind, [bytes(field) for field in fields])
        except (FrameError, ValueError, IndexError) as error:
            self.refuse(f"malformed input: {error}")

    def send(self, kind: int, *fields: bytes | int) -> None:
        if not self._transport.is_closing():
            self._transport.writelines(thin.pack(kind, *fields))

    def tell(self, kind: int, *fields: bytes | int, answered: Answered | None = None) -> None:
        """For a frame that the client answers with an errno and data."""
        if len(self._unanswered) > _MAX_UNANSWERED:
            self._transport.abort()
        self._unanswered.append(answered)
        self.send(kind, *fields)

    async def ask(self, kind: int, *fields: bytes | int) -> bytes:
        """Raises the client's OSError."""
        result: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()

        def answered(code: int, data: bytes) -> None:
            if result.done():
                return
            if code:
                result.set_exception(OSError(code, os.strerror(code)))
            else:
                result.set_result(data)

        self.tell(kind, *fields, answered=answered)
        return await result

    def finish(self, kind: int, *fields: bytes | int) -> None:
        if self._transport.is_closing():
            return
        self.send(kind, *fields)
        self._transport.close()
        if self._transport.get_write_buffer_size() and not self.on_event:
            self._timer.cancel()
            self._timer = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._transport.abort)
            self._limit_unread()

    def _limit_unread(self) -> None:
        unread = self.services.unread.setdefault(self.uid, {})
        unread[self._transport] = self._transport.get_write_buffer_size()
        while len(unread) > 1 and sum(unread.values()) > _MAX_UNREAD_BYTES:
            del unread[oldest := next(iter(unread))]
            oldest.abort()

    def refuse(self, problem: str) -> None:
        self.finish(thin.EXIT, 1, 2, f"batchyard: error: {problem}\n".encode(errors="replace"))

    def _received(self, kind: int, fields: list[bytes]) -> None:
        if self._task is None:
            self._timer.cancel()
            self._task = self.services.spawn(self._serve(self, kind, fields))
        elif kind == thin.RESULT:
            code, data = fields
            if answered := self._unanswered.popleft():
                answered(int(code) % 4096, data)
        else:
            if kind == thin.SIGNALLED and 0 < int(fields[0]) <= 64:
                self.signals.append(int(fields[0]))
            if self.on_event:
                self.on_event(kind, fields)
