"""Links to the nodes' stream ports. They are kept and shared, so a step costs no TLS handshake."""

import asyncio
from collections.abc import Callable
from itertools import count

import msgspec

from batchyard.model.node import Address
from batchyard.model.step import Usage
from batchyard.transport import streams
from batchyard.transport.link import Link, connect
from batchyard.transport.requests import StepGrant
from batchyard.transport.streams import FromPort, ToPort
from batchyard.transport.tls import Credentials, Peer, Role

_MEASURE_SECONDS = 10
Receiver = Callable[[FromPort | None], None]


class NodeLink:
    decoder: msgspec.msgpack.Decoder[FromPort] = msgspec.msgpack.Decoder(FromPort)

    def __init__(self) -> None:
        self.link: Link[FromPort] | None = None
        self.receivers: dict[int, Receiver] = {}
        self.connecting = asyncio.Lock()

    def greet(self, link: Link[FromPort]) -> "NodeLink":
        self.link = link
        return self

    def received(self, message: FromPort) -> None:
        if receive := self.receivers.get(message.channel):
            receive(message)

    def closed(self) -> None:
        self.link = None
        receivers, self.receivers = self.receivers, {}
        for receive in receivers.values():
            receive(None)


class NodeChannel:
    def __init__(self, node: NodeLink, number: int, receive: Receiver) -> None:
        self._node = node
        self.number = number
        node.receivers[number] = receive

    def send(self, frame: ToPort) -> None:
        if self._node.link and self.number in self._node.receivers:
            self._node.link.send(frame)

    def close(self) -> None:
        self.send(streams.Detach(self.number))
        self._node.receivers.pop(self.number, None)


class Nodes:
    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._links: dict[tuple[str, Address], NodeLink] = {}
        self._numbers = count()

    async def open(self, name: str, address: Address, receive: Receiver) -> NodeChannel:
        """Raises OSError."""
        node = self._links.get((name, address)) or self._links.setdefault((name, address), NodeLink())
        async with node.connecting:
            if node.link is None:
                expected = Peer(Role.NODE, name)
                await connect(
                    address, self._credentials, "streams", lambda peer: peer == expected, node.greet
                )
        return NodeChannel(node, next(self._numbers), receive)

    async def measure(self, grant: StepGrant) -> dict[str, tuple[Usage, tuple[int, ...]]]:
        names = grant.step.nodes
        answers = await asyncio.gather(*map(self._measure, [grant] * len(names), names, grant.addresses))
        return {
            name: (answer.usage, answer.pids)
            for name, answer in zip(names, answers, strict=True)
            if isinstance(answer, streams.Measured)
        }

    async def _measure(self, grant: StepGrant, name: str, address: Address) -> FromPort | None:
        answers: asyncio.Queue[FromPort | None] = asyncio.Queue()
        step = grant.step
        try:
            async with asyncio.timeout(_MEASURE_SECONDS):
                channel = await self.open(name, address, answers.put_nowait)
                try:
                    channel.send(
                        streams.Measure(channel.number, step.job, step.attempt, step.id, grant.credential)
                    )
                    return await answers.get()
                finally:
                    channel.close()
        except OSError:
            return None
