"""One question at a time on a link, to the dispatcher or to a node. Failures are OSError."""

import asyncio
import os
from abc import ABC, abstractmethod
from typing import Any

import msgspec

from batchyard.model.node import Address
from batchyard.model.process import Identity
from batchyard.transport import gathering
from batchyard.transport.link import Link, Purpose, connect
from batchyard.transport.locator import Locator
from batchyard.transport.requests import Answer, Call, Reply, Request
from batchyard.transport.tls import Credentials, Role

_DISPATCHER_SECONDS = 30
_NODE_SECONDS = 150


class Conversation(ABC):
    def __init__(self, credentials: Credentials, purpose: Purpose, answer: Any, role: Role, name: str = ""):
        self.decoder = msgspec.msgpack.Decoder(answer)
        self._credentials, self._purpose = credentials, purpose
        self._role, self._name = role, name
        self._link: Link[Any] | None = None
        self._answers: asyncio.Queue[Any] = asyncio.Queue()
        self._turn = asyncio.Lock()

    def received(self, message: Any) -> None:
        self._answers.put_nowait(message)

    def closed(self) -> None:
        self._link = None
        self._answers.put_nowait(None)

    def close(self) -> None:
        if self._link:
            self._link.close()

    @abstractmethod
    def _address(self) -> Address: ...

    async def _ask(self, question: object, seconds: float) -> Any:
        async with self._turn:
            if not self._link:
                self._answers = asyncio.Queue()
                self._link = await connect(
                    self._address(),
                    self._credentials,
                    self._purpose,
                    lambda peer: peer.role is self._role and self._name in ("", peer.name),
                    lambda _: self,
                )
            self._link.send(question)
            try:
                answer = await asyncio.wait_for(self._answers.get(), seconds)
            except BaseException:
                self.close()  # or its late answer would be taken for the next one's
                raise
        if answer is None:
            raise ConnectionError("the link broke")
        return answer


class Dispatcher(Conversation):
    def __init__(self, credentials: Credentials, locator: Locator) -> None:
        super().__init__(credentials, "requests", Answer, Role.DISPATCHER)
        self._locator = locator

    def _address(self) -> Address:
        return self._locator.address()

    async def call(self, request: Request[Reply]) -> Reply:
        """Only for requests that read what is public."""
        caller = Identity(os.geteuid(), os.getegid(), "merger", "merger")
        call = Call(0, "merger", caller, msgspec.Raw(msgspec.msgpack.encode(request)))
        answer: Answer = await self._ask(call, _DISPATCHER_SECONDS)
        if answer.failure:
            raise OSError(answer.failure.detail)
        return msgspec.msgpack.decode(answer.reply, type=request.reply_type())


class NodePort(Conversation):
    def __init__(self, credentials: Credentials, name: str, address: Address) -> None:
        super().__init__(credentials, "profiles", gathering.Answer, Role.NODE, name)
        self.name = name
        self.address = address

    def _address(self) -> Address:
        return self.address

    async def ask(self, question: gathering.Question, kind: type[Reply]) -> Reply:
        answer = await self._ask(question, _NODE_SECONDS)
        if not isinstance(answer, kind):
            raise OSError(f"{self.name}: {getattr(answer, 'reason', 'it answers another question')}")
        return answer
