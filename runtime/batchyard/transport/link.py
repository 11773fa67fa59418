"""A link: typed messages over mutual TLS, with the writes of one loop turn sent together.

A plain protocol with callbacks, not HTTP or streams: the cost of a message bounds the rate of jobs.
"""

import asyncio
import contextlib
import logging
import random
import socket
from collections.abc import Callable, Iterator
from typing import Any, Generic, Literal, Protocol, TypeVar, cast

import msgspec

from batchyard.model.node import Address
from batchyard.model.record import Record
from batchyard.transport.framing import FrameError, FrameReader, frame
from batchyard.transport.tls import Credentials, Peer, certificate_of, peer_of

PROTOCOL_VERSION = 2
OLDEST_PROTOCOL_VERSION = 1
_MAX_MESSAGE_BYTES = 1 << 30
_CONNECT_SECONDS = 5
_MAX_DOUBLINGS = 3

log = logging.getLogger(__name__)
Incoming = TypeVar("Incoming")
Purpose = Literal["requests", "orders", "streams", "renewal", "profiles"]


class Hello(Record, frozen=True):
    """Each side's first message."""

    version: int
    purpose: Purpose


class Handler(Protocol[Incoming]):
    decoder: msgspec.msgpack.Decoder[Incoming]

    def received(self, message: Incoming) -> None: ...

    def closed(self) -> None: ...


class Link(asyncio.Protocol, Generic[Incoming]):
    """`greet` makes the handler once the peer and its purpose are known, or refuses with None."""

    peer: Peer
    purpose: Purpose
    earlier: bool
    """Whether the peer speaks an earlier version of the protocol."""
    _transport: asyncio.Transport

    def __init__(
        self, greet: Callable[["Link[Incoming]"], Handler[Incoming] | None], purpose: Purpose | None = None
    ) -> None:
        self._greet = greet
        self._wanted = purpose
        self._handler: Handler[Incoming] | None = None
        self._reader = FrameReader(_MAX_MESSAGE_BYTES)
        self._unsent: list[bytes] = []
        self._loop = asyncio.get_running_loop()
        self.greeted = asyncio.Event()
        """Set once there is a handler, or the link has closed."""
        self.open = True

    @property
    def local_host(self) -> str:
        return str(self._transport.get_extra_info("sockname")[0])

    @property
    def peer_certificate(self) -> bytes:
        return certificate_of(self._transport)

    def send(self, message: object) -> None:
        self.send_frame(frame(message))

    def send_frame(self, data: bytes) -> None:
        """Does nothing on a closed link."""
        if not self._unsent:
            self._loop.call_soon(self.flush)
        self._unsent.append(data)

    def flush(self) -> None:
        if self._unsent and self.open:
            self._transport.write(b"".join(self._unsent))
        self._unsent.clear()

    def close(self) -> None:
        """Sends what the socket takes at once, and tells the handler before returning."""
        if self.open:
            self.flush()
            self._loop.call_later(1, self._transport.abort)
            self._transport.close()
            self.connection_lost(None)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.peer = peer_of(transport)
        if self._wanted:
            self.send(Hello(PROTOCOL_VERSION, self._wanted))

    def connection_lost(self, exc: Exception | None) -> None:
        self.open = False
        self.greeted.set()
        handler, self._handler = self._handler, None
        if handler:
            handler.closed()

    def data_received(self, data: bytes) -> None:
        try:
            for body in self._reader.feed(data):
                if not self.open:
                    return
                if self._handler:
                    self._handler.received(self._handler.decoder.decode(body))
                else:
                    self._on_hello(msgspec.msgpack.decode(body, type=Hello))
        except (FrameError, msgspec.DecodeError) as error:
            log.error("dropping the link with %s %s: %s", self.peer.role, self.peer.name, error)
            self.close()

    def _on_hello(self, hello: Hello) -> None:
        if hello.version < OLDEST_PROTOCOL_VERSION:
            raise FrameError(f"its protocol version, {hello.version}, is too old")
        self.purpose = hello.purpose
        self.earlier = hello.version < PROTOCOL_VERSION
        if not self._wanted:
            self.send(Hello(PROTOCOL_VERSION, hello.purpose))
        self._handler = self._greet(self)
        if self._handler is None:
            raise FrameError(f"its certificate does not allow {hello.purpose} here")
        self.greeted.set()


class Patience:
    """How long a daemon that keeps trying waits for a peer that has taken its connection to answer.

    When thousands connect at once, a fixed time would leave the peer shaking hands only with those that have
    given up, for good. It starts short, so that a hung dispatcher is soon left for its standby.
    """

    def __init__(self) -> None:
        self.doublings = 0

    @contextlib.contextmanager
    def attempt(self) -> Iterator[float]:
        """Gives the seconds that it may take."""
        try:
            yield _CONNECT_SECONDS * (1 << self.doublings) * random.uniform(1, 1.4)
        except (TimeoutError, ConnectionAbortedError):  # the second is a handshake's timeout
            self.doublings = min(self.doublings + 1, _MAX_DOUBLINGS)
            raise TimeoutError from None
        self.doublings = 0


async def _reach(address: Address) -> socket.socket:
    async with asyncio.timeout(_CONNECT_SECONDS):
        transport, _ = await asyncio.get_running_loop().create_connection(
            asyncio.Protocol, address.host, address.port
        )
    try:
        return cast(socket.socket, transport.get_extra_info("socket").dup())
    finally:
        transport.close()


async def connect(
    address: Address,
    credentials: Credentials,
    purpose: Purpose,
    expected: Callable[[Peer], bool],
    greet: Callable[[Link[Incoming]], Handler[Incoming]],
    patience: Patience | None = None,
) -> Link[Incoming]:
    """Returns an open link whose handler exists. Raises OSError."""
    link = Link[Incoming](lambda link: greet(link) if expected(link.peer) else None, purpose)
    loop, reached = asyncio.get_running_loop(), await _reach(address)
    with (patience or Patience()).attempt() as seconds:
        await loop.create_connection(
            lambda: link,
            sock=reached,
            ssl=credentials.client,
            server_hostname="",
            ssl_handshake_timeout=seconds,
        )
        try:
            async with asyncio.timeout(seconds):
                await link.greeted.wait()
        except (asyncio.CancelledError, TimeoutError):
            link.close()
            raise
    if not link.open:
        raise ConnectionError(f"{address} closed the link")
    return link


async def listen(
    address: Address, credentials: Credentials, greet: Callable[[Link[Any]], Handler[Any] | None]
) -> tuple[asyncio.Server, Address]:
    """Also returns the address with its port filled in, where that was 0."""
    server = await asyncio.get_running_loop().create_server(
        lambda: Link(greet), address.host, address.port, ssl=credentials.server, backlog=4096
    )
    return server, Address(address.host, server.sockets[0].getsockname()[1])
