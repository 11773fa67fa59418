"""A command's view of its user and of the cluster: `slurm.session.Session` over a connection."""

import asyncio
import contextlib
import errno
import os
import re
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from typing import Any

import msgspec

from batchyard.gateway import calls, replies, thin
from batchyard.gateway.connection import Connection
from batchyard.gateway.process import ThinProcess
from batchyard.model.errors import RequestError
from batchyard.model.limits import MAX_REQUEST_BYTES
from batchyard.model.manifest import ClusterSpec
from batchyard.model.process import Identity
from batchyard.model.step import Usage
from batchyard.slurm.session import CommandError
from batchyard.transport.requests import Cluster, CreateStep, Reply, Request, StepGrant, Submit

_CATCH_UP_SECONDS = 5
_LIMIT_NAMES = {
    b"cpu time": "CPU",
    b"file size": "FSIZE",
    b"data size": "DATA",
    b"stack size": "STACK",
    b"core file size": "CORE",
    b"resident set": "RSS",
    b"processes": "NPROC",
    b"open files": "NOFILE",
    b"locked memory": "MEMLOCK",
    b"address space": "AS",
}
_LIMIT = re.compile(rb"^Max ([a-z ]{1,20}?) {2,30}([0-9]{1,18}|unlimited) ", re.MULTILINE)


def decode(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


@lru_cache(maxsize=64)
def _soft_limits(table: bytes) -> tuple[tuple[str, int], ...]:
    return tuple(
        (_LIMIT_NAMES[name], -1 if value == b"unlimited" else int(value))
        for name, value in _LIMIT.findall(table)
        if name in _LIMIT_NAMES
    )


class CommandSession:
    def __init__(self, connection: Connection, identity: Identity, fields: list[bytes]) -> None:
        """Takes the fields of a COMMAND frame, after the version. Raises ValueError."""
        name, command, self._cwd, umask, session, limits, environment, arguments, *memory = fields
        self._connection = connection
        self._services = connection.services
        self._name = name[:64].decode()
        self.command = command[:64].decode()
        self.arguments = decode(arguments).split("\0")[:-1]
        self.identity = identity
        self.host = self._services.host
        self.session_id = int(session)
        self.umask = int(umask) & 0o777
        self.limits = _soft_limits(limits[:4096])
        self.raw_environment = environment.removesuffix(b"\0")
        self._memory = dict(zip(memory[::2], memory[1::2], strict=True))
        self._unsaved: list[bytes] = []
        self._output: list[tuple[int, list[str]]] = []
        self._calls: Counter[str] = Counter()
        self._releases: dict[str, Request[Any]] = {}
        self._ended = False

    @property
    def cwd(self) -> str:
        if not self._cwd:
            raise CommandError(f"{self.command}: error: getcwd failed: No such file or directory")
        return decode(self._cwd)

    @cached_property
    def environment(self) -> Mapping[str, str]:
        entries = (entry.partition("=") for entry in reversed(decode(self.raw_environment).split("\0")))
        return dict(reversed({name: value for name, equals, value in entries if equals}.items()))

    @cached_property
    def process(self) -> ThinProcess:
        return ThinProcess(self._connection, self._memory)

    def out(self, text: str) -> None:
        self._buffer(1, text)

    def err(self, text: str) -> None:
        self._buffer(2, text)

    async def say(self, key: str, text: str, *, error: bool = False) -> None:
        self._buffer(2 if error else 1, text)
        output = self._take_output()
        name = b"said " + encode(key)
        if not key or name not in self._memory:
            self._save_memory()
            self._memory[name] = b""
            with contextlib.suppress(OSError):  # as printf's failure is ignored
                await self._connection.ask(thin.WRITE, name, b"", *output)

    async def call(self, request: Request[Reply], *, key: str = "") -> Reply:
        return await self._call(request, key, None)

    async def hold(
        self, request: Request[Reply], key: str, release: Callable[[Reply], Request[Any]]
    ) -> Reply:
        def keep(reply: msgspec.Raw) -> None:
            self._releases[key] = release(replies.decode(request, reply))
            if self._ended:
                self.end()

        reply = await self._call(request, key, keep)
        self._releases[key] = release(reply)
        self.be_patient()
        self._save_memory()
        return reply

    def let_go(self, key: str) -> None:
        self._releases.pop(key, None)

    def leave_running(self, job: int, task: asyncio.Task[Any]) -> None:
        self._services.leave_running((self.identity.uid, job), task)

    async def catch_up(self, job: int) -> None:
        if tasks := self._services.left_running.get((self.identity.uid, job)):
            await asyncio.wait(tasks, timeout=_CATCH_UP_SECONDS)

    async def cluster_name(self) -> str:
        return (await self._describe()).manifest.metadata.name

    async def cluster_spec(self) -> ClusterSpec:
        return (await self._describe()).manifest.spec

    async def read_file(self, path: str | None, limit: int) -> bytes:
        paths = [] if path is None else [_path(path)]
        return await self._connection.ask(thin.READ_FILE, min(limit, MAX_REQUEST_BYTES), *paths)

    async def write_file(self, path: str, data: bytes, mode: int) -> None:
        await self._connection.ask(thin.WRITE_FILE, _path(path), mode, data)

    async def user_id(self, name: str) -> int | None:
        return await self._services.directory.user_id(name, self.identity.uid)

    async def group_id(self, name: str) -> int | None:
        return await self._services.directory.group_id(name, self.identity.uid)

    async def full_name(self, user: str) -> str:
        return await self._services.directory.full_name(user, self.identity.uid)

    async def host_address(self) -> str:
        if not self._services.upstream.local_host:
            await self._describe()
        return self._services.upstream.local_host

    async def login_shell(self) -> str:
        return self.identity.shell or "/bin/sh"

    async def measure(self, grant: StepGrant) -> dict[str, tuple[Usage, tuple[int, ...]]]:
        return await self._services.nodes.measure(grant)

    def exit(self, code: int) -> None:
        self._connection.finish(thin.EXIT, code & 0xFF, *self._take_output())

    def end(self) -> None:
        """Frees whatever the command still holds, however it ended."""
        self._ended = True
        if self._releases and not self._services.stopping:
            self._services.spawn(self._release())

    async def _release(self) -> None:
        while self._releases:
            key, request = self._releases.popitem()
            with contextlib.suppress(RequestError):  # it has ended by itself
                await self._services.upstream.call(
                    request, f"{self._name}/release {key}", self.identity, patient=True
                )

    async def _call(
        self, request: Request[Reply], key: str, late: Callable[[msgspec.Raw], None] | None
    ) -> Reply:
        kind = type(request)
        if not key:
            key = f"{kind.__name__} {self._calls[kind.__name__]}"
            self._calls[kind.__name__] += 1
        name = b"reply " + encode(key)
        reply: bytes | msgspec.Raw | None = self._memory.get(name)
        if reply is None:
            if calls.is_patient(request):
                self.be_patient()
            self._save_memory()
            reply = await self._services.upstream.call(
                request, f"{self._name}/{key}", self.identity, patient=thin.PATIENT in self._memory, late=late
            )
            if kind is Submit or kind is CreateStep:
                # The dispatcher's receipt expires, and a command that waits may be run again long after.
                self._memory[name] = bytes(reply)
                self._unsaved.append(name)
        return replies.decode(request, reply)

    async def _describe(self) -> Cluster:
        return await self._services.upstream.describe(self.identity, patient=thin.PATIENT in self._memory)

    def be_patient(self) -> None:
        if thin.PATIENT not in self._memory:
            self._memory[thin.PATIENT] = b""
            self._unsaved.append(thin.PATIENT)

    def _save_memory(self) -> None:
        for name in self._unsaved:
            self._connection.send(thin.REMEMBER, name, self._memory[name])
        self._unsaved.clear()

    def _buffer(self, stream: int, text: str) -> None:
        if self._output and self._output[-1][0] == stream:
            self._output[-1][1].append(text)
        else:
            self._output.append((stream, [text]))

    def _take_output(self) -> list[bytes | int]:
        output, self._output = self._output, []
        return [field for stream, texts in output for field in (stream, encode("".join(texts)))]


def _path(path: str) -> bytes:
    if "\0" in path:
        raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
    return encode(path)
