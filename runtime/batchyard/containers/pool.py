"""The service's end of its shepherds: starting, reusing and adopting them."""

import asyncio
import logging
import os
import socket
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

import msgspec

from batchyard.containers import protocol
from batchyard.containers.protocol import FromShepherd, Plugins, ToShepherd
from batchyard.containers.shepherd.loop import Sender
from batchyard.containers.spool import Spool
from batchyard.transport.framing import FrameReader, frame

log = logging.getLogger(__name__)
_IDLE_SECONDS = 3
_ADOPTION_SECONDS = 3
_REUSE_BYTES = 8 << 20
"""A shepherd that has passed on more than this has grown, and is not given another step."""
_decode = msgspec.msgpack.Decoder(FromShepherd).decode


class Holder(Protocol):
    def heard(self, message: FromShepherd) -> None: ...

    def shepherd_gone(self) -> None: ...


def _watch_writable(descriptor: int, callback: Callable[[], None] | None) -> None:
    loop = asyncio.get_running_loop()
    if callback:
        loop.add_writer(descriptor, callback)
    else:
        loop.remove_writer(descriptor)


class Shepherd:
    def __init__(self, pool: "Pool", name: str, connection: socket.socket, parent: "Parent | None") -> None:
        self._pool = pool
        self._descriptor = connection.detach()
        self._sender = Sender(_watch_writable, self._descriptor)
        self._reader = FrameReader(protocol.MAX_MESSAGE_BYTES)
        self.name = name
        self.parent = parent
        self.holder: Holder | None = None
        self.unheard: list[FromShepherd] = []
        """What it said after being adopted, before its step was restored."""
        self.greeted = asyncio.Event()
        self.traffic = 0
        self.idle_since = 0.0
        pool.loop.add_reader(self._descriptor, self._on_readable)

    def send(self, message: ToShepherd) -> None:
        self._sender.send(frame(message))

    def close(self) -> None:
        self._pool.loop.remove_reader(self._descriptor)
        self._pool.loop.remove_writer(self._descriptor)
        os.close(self._descriptor)
        self.greeted.set()

    def _on_readable(self) -> None:
        try:
            data = os.read(self._descriptor, 1 << 18)
        except BlockingIOError:
            return
        except ConnectionError:
            data = b""
        self.traffic += len(data)
        if not data:
            self._pool.dismiss(self)
            if self.holder:
                self.holder.shepherd_gone()
        for body in self._reader.feed(data):
            message = _decode(body)
            if isinstance(message, protocol.Hello):
                self.greeted.set()
            elif self.holder:
                self.holder.heard(message)
            elif not self.parent:
                self.unheard.append(message)


class Parent:
    """The process that forks shepherds. It stays, once closed, until the last of them has gone."""

    def __init__(self, spool: Spool, plugins: Plugins) -> None:
        self.plugins = plugins
        self.open = True
        self._requests: deque[tuple[str, socket.socket]] = deque()
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        command = [sys.executable, "-P", "-m", "batchyard.containers.shepherd", spool.path]
        with theirs:
            self.process = subprocess.Popen(
                [*command, msgspec.json.encode(plugins).decode()],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                cwd="/",
                start_new_session=True,
            )
        self._socket.setblocking(False)
        asyncio.get_running_loop().add_reader(self._socket.fileno(), self._on_death)

    def request(self, name: str, listener: socket.socket) -> None:
        self._requests.append((name, listener))
        self._flush()

    def close(self) -> None:
        if self.open:
            self.open = False
            asyncio.get_running_loop().remove_reader(self._socket.fileno())
            _watch_writable(self._socket.fileno(), None)
            self._socket.close()
            while self._requests:
                self._requests.pop()[1].close()

    def _flush(self) -> None:
        try:
            while self._requests:
                name, listener = self._requests[0]
                socket.send_fds(self._socket, [name.encode()], [listener.fileno()])
                self._requests.popleft()[1].close()
            _watch_writable(self._socket.fileno(), None)
        except BlockingIOError:
            _watch_writable(self._socket.fileno(), self._flush)
        except OSError:
            self._on_death()

    def _on_death(self) -> None:
        log.error("the shepherds' parent has died, and will be replaced")
        self.close()


class Pool:
    def __init__(self, spool: Spool) -> None:
        self.loop = asyncio.get_running_loop()
        self.shepherds: dict[str, Shepherd] = {}
        self._spool = spool
        self._parent: Parent | None = None
        self._idle: dict[Shepherd, None] = {}

    def start_parent(self, plugins: Plugins) -> Parent:
        if self._parent and self._parent.plugins != plugins:
            self._parent.close()
        if not (self._parent and self._parent.open):
            self._parent = Parent(self._spool, plugins)
        return self._parent

    def take(self, plugins: Plugins) -> Shepherd:
        """An idle shepherd, or one that is about to exist and can be written to already. Raises OSError."""
        if self._idle:
            return self._idle.popitem()[0]
        parent, name = self.start_parent(plugins), os.urandom(8).hex()
        # The socket comes first, so that no shepherd ever exists that a later service could not find.
        listener = socket.socket(socket.AF_UNIX)
        try:
            listener.bind(self._spool.socket_path(name))
            listener.listen()
            shepherd = self._connect(name, parent)
        except OSError:
            listener.close()
            raise
        parent.request(name, listener)
        return shepherd

    def give_back(self, shepherd: Shepherd) -> None:
        shepherd.holder = None
        if shepherd.parent and shepherd.parent.open and shepherd.traffic < _REUSE_BYTES:
            shepherd.idle_since = self.loop.time()
            self._idle[shepherd] = None
        else:
            self.dismiss(shepherd)

    def dismiss(self, shepherd: Shepherd) -> None:
        if self.shepherds.pop(shepherd.name, None):
            self._idle.pop(shepherd, None)
            shepherd.close()
            self._spool.remove_socket(shepherd.name)

    def dismiss_idle(self, seconds: float = _IDLE_SECONDS) -> None:
        for shepherd in [each for each in self._idle if self.loop.time() - each.idle_since >= seconds]:
            self.dismiss(shepherd)

    def broadcast(self, message: ToShepherd) -> None:
        for shepherd in self.shepherds.values():
            if shepherd.holder:
                shepherd.send(message)

    async def adopt(self) -> None:
        """Returns once the spool shows all that the surviving shepherds were given."""
        for name in self._spool.shepherds():
            try:
                self._connect(name, None)
            except ConnectionRefusedError:
                self._spool.remove_socket(name)
        with suppress(TimeoutError):  # a stopped one is still covered by its claim
            async with asyncio.timeout(_ADOPTION_SECONDS):
                for shepherd in list(self.shepherds.values()):
                    await shepherd.greeted.wait()

    def replay(self) -> None:
        """Called once the adopted shepherds have been matched with their steps."""
        for shepherd in list(self.shepherds.values()):
            while shepherd.unheard and shepherd.holder:
                shepherd.holder.heard(shepherd.unheard.pop(0))
            if not shepherd.holder and shepherd.greeted.is_set():
                self.dismiss(shepherd)

    def close(self, *, wait: bool) -> None:
        self.dismiss_idle(0)
        if self._parent:
            self._parent.close()
            with suppress(subprocess.TimeoutExpired):
                self._parent.process.wait(2 if wait else 0)

    def _connect(self, name: str, parent: Parent | None) -> Shepherd:
        with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as connection:
            connection.connect(self._spool.socket_path(name))
            self.shepherds[name] = Shepherd(self, name, connection, parent)
        return self.shepherds[name]
