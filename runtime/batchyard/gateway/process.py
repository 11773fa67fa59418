"""`slurm.interactive.process.UserProcess`, carried out by the thin client."""

import asyncio
import os
from collections.abc import Callable, Iterable, Sequence

from batchyard.gateway import thin
from batchyard.gateway.connection import Connection
from batchyard.gateway.nodes import NodeChannel, Receiver
from batchyard.model.node import Address
from batchyard.model.step import Terminal
from batchyard.slurm.interactive.process import FileFacts, Stream


class ThinProcess:
    def __init__(self, connection: Connection, memory: dict[bytes, bytes]) -> None:
        self._connection = connection
        self._memory = memory
        self._input = (-1, b"")
        self._child_status: int | None = None
        self._news = asyncio.Event()
        connection.on_event = self._on_event

    def recall(self, key: str) -> bytes | None:
        return self._memory.get(key.encode())

    def write(
        self,
        stream: Stream,
        data: bytes,
        key: str = "",
        note: bytes = b"",
        done: Callable[[int], None] | None = None,
    ) -> None:
        self._memory[key.encode()] = note
        answered = (lambda code, _: done(code)) if done else None
        self._connection.tell(thin.WRITE, key.encode(), note, stream, data, answered=answered)

    async def open(self, stream: Stream, path: str, flags: int) -> FileFacts:
        answer = await self._connection.ask(thin.OPEN, stream, os.fsencode(path), flags)
        return FileFacts(*map(int, answer.split()))

    def catch_signals(self, numbers: Iterable[int]) -> None:
        self._connection.tell(thin.CATCH_SIGNALS, *numbers)

    async def next_signal(self) -> int:
        while not self._connection.signals:
            await self._wait_for_news()
        return self._connection.signals.popleft()

    async def read_input(self, stream: Stream, offset: int) -> tuple[int, bytes]:
        self._connection.tell(thin.WANT_INPUT, stream, offset)
        while self._input[0] < offset:
            await self._wait_for_news()
        return self._input

    async def terminal_size(self) -> Terminal | None:
        try:
            return Terminal(*map(int, (await self._connection.ask(thin.TERMINAL_SIZE)).split()))
        except OSError:
            return None

    def make_terminal_raw(self) -> None:
        self._connection.tell(thin.RAW_TERMINAL)

    async def run_child(self, arguments: Sequence[str], environment: bytes, directory: str) -> int:
        await self._connection.ask(thin.RUN_CHILD, environment, *map(os.fsencode, (directory, *arguments)))
        while self._child_status is None:
            await self._wait_for_news()
        return self._child_status

    async def run_once(self, key: str, arguments: Sequence[bytes], environment: bytes) -> int:
        return int(await self._connection.ask(thin.RUN_ONCE, key.encode(), environment, *arguments))

    def signal_child(self, number: int) -> None:
        self._connection.tell(thin.SIGNAL_CHILD, number)

    async def open_channel(self, node: str, address: Address, receive: Receiver) -> NodeChannel:
        return await self._connection.services.nodes.open(node, address, receive)

    async def _wait_for_news(self) -> None:
        self._news.clear()
        await self._news.wait()

    def _on_event(self, kind: int, fields: list[bytes]) -> None:
        number = int(fields[0])
        if kind == thin.INPUT and number > self._input[0]:
            self._input = number, fields[1]
        elif kind == thin.CHILD_ENDED:
            self._child_status = number & 0xFFFF
        self._news.set()
