"""The node's lease. Its shepherds freeze their tasks when it runs out, with or without this service."""

import asyncio
import logging
import math
import time
from contextlib import suppress

import msgspec

from batchyard.containers.holdings import Holdings
from batchyard.containers.protocol import Renewed
from batchyard.model.manifest import Timeouts
from batchyard.model.node import Address
from batchyard.transport.link import Link, connect
from batchyard.transport.streams import AskWitness, FromPort, Testimony
from batchyard.transport.tls import Credentials, Peer, Role

log = logging.getLogger(__name__)


class _Answers:
    decoder: msgspec.msgpack.Decoder[FromPort] = msgspec.msgpack.Decoder(FromPort)

    def __init__(self) -> None:
        self.queue: asyncio.Queue[FromPort | None] = asyncio.Queue()

    def greet(self, link: Link[FromPort]) -> "_Answers":
        return self

    def received(self, message: FromPort) -> None:
        self.queue.put_nowait(message)

    def closed(self) -> None:
        self.queue.put_nowait(None)


class Fence:
    def __init__(self, node: str, holdings: Holdings, credentials: Credentials) -> None:
        self._node = node
        self._holdings = holdings
        self._credentials = credentials
        self._deadline = holdings.spool.lease()
        self._granted = False
        self._heard = -math.inf
        self._inquiries: dict[str, asyncio.Task[None]] = {}
        self._lost_it: dict[str, float] = {}
        """When each witness that has lost the dispatcher too was last asked."""
        self.timeouts = Timeouts()
        self.witnesses: dict[str, Address] = {}

    def hears_dispatcher(self) -> bool:
        return time.monotonic() - self._heard < self.timeouts.silence

    @property
    def expired(self) -> bool:
        return time.monotonic() >= self._deadline

    def heard(self) -> None:
        self._heard = time.monotonic()
        self._lost_it.clear()
        while self._inquiries:
            self._inquiries.popitem()[1].cancel()

    def grant(self, sent: float) -> None:
        self.heard()
        self._renew(sent, thaw=not self._granted)  # the last service may have died before it could thaw
        self._granted = True

    def tick(self) -> None:
        if self.hears_dispatcher() or not self._holdings.jobs:
            return
        for name, address in self.witnesses.items():
            if name == self._node:
                self._count(name, time.monotonic())
            elif name not in self._inquiries or self._inquiries[name].done():
                self._inquiries[name] = asyncio.create_task(self._inquire(name, address))

    async def _inquire(self, name: str, address: Address) -> None:
        answers, expected = _Answers(), Peer(Role.NODE, name)
        with suppress(OSError):
            link = await connect(address, self._credentials, "streams", expected.__eq__, answers.greet)
            try:
                while link.open and self._holdings.jobs:
                    asked = time.monotonic()
                    link.send(AskWitness(0))
                    answer = await asyncio.wait_for(answers.queue.get(), self.timeouts.silence)
                    if isinstance(answer, Testimony) and not answer.hears_dispatcher:
                        self._count(name, asked)
                    else:
                        self._lost_it.pop(name, None)
                    await asyncio.sleep(self.timeouts.heartbeat)
            finally:
                link.close()

    def _count(self, name: str, asked: float) -> None:
        self._lost_it[name] = asked
        majority, timeouts = len(self.witnesses) // 2 + 1, self.timeouts
        # Once the dispatcher may have given this node up, only it can say whose the jobs are.
        in_time = time.monotonic() < self._deadline + (timeouts.node - timeouts.lease) / 2
        if len(self._lost_it) >= majority and in_time:
            since = sorted(self._lost_it.values())[-majority]
            if since + timeouts.lease > self._deadline:
                self._renew(since, thaw=False)

    def _renew(self, since: float, *, thaw: bool) -> None:
        try:
            self._holdings.spool.set_lease(since + self.timeouts.lease)
        except OSError as error:
            log.error("cannot renew the lease, so jobs will be frozen: %s", error)
            return
        expired, self._deadline = self.expired, since + self.timeouts.lease
        if expired or thaw:
            self._holdings.pool.broadcast(Renewed())
