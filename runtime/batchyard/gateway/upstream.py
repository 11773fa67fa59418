"""The gateway's one link to the dispatcher. Calls outlive the link, and are sent again on the next one."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import count
from typing import Any

import msgspec

from batchyard.gateway import calls
from batchyard.gateway.thin import PATIENCE_SECONDS
from batchyard.gateway.turns import Turns
from batchyard.model.errors import RequestError
from batchyard.model.process import Identity
from batchyard.transport.framing import frame
from batchyard.transport.link import Link, Patience, connect
from batchyard.transport.locator import Locator
from batchyard.transport.requests import Abandon, Answer, Call, Cluster, GetCluster, Ping, Request
from batchyard.transport.tls import Credentials, Role

log = logging.getLogger(__name__)
_PING_SECONDS = 1
_SILENT_PINGS = 8
_LATE_SECONDS = 60
_DESCRIPTION_SECONDS = 5


@dataclass(slots=True)
class _Pending:
    request: Request[Any]
    frame: bytes
    reply: asyncio.Future[msgspec.Raw]
    deadline: float | None
    sent: bool = False


class Upstream:
    decoder: msgspec.msgpack.Decoder[Answer | Ping] = msgspec.msgpack.Decoder(Answer | Ping)

    def __init__(self, locator: Locator, credentials: Credentials) -> None:
        self._locator = locator
        self._credentials = credentials
        self._link: Link[Answer | Ping] | None = None
        self.local_host = ""
        self._lost = asyncio.Event()
        self._numbers = count()
        self._turns = Turns()
        self._pending: dict[int, _Pending] = {}
        self._late: dict[int, Callable[[msgspec.Raw], None]] = {}
        self._silent_pings = 0
        self._heard = time.monotonic()
        self._description: Cluster | None = None
        self._described = 0.0

    @property
    def linked(self) -> bool:
        return self._link is not None

    async def call(
        self,
        request: Request[Any],
        request_id: str,
        caller: Identity,
        *,
        patient: bool = False,
        late: Callable[[msgspec.Raw], None] | None = None,
    ) -> msgspec.Raw:
        """Raises RequestError. `late` gets a reply that crosses with the caller's cancellation."""
        deadline = None if patient or calls.is_patient(request) else time.monotonic() + PATIENCE_SECONDS
        async with self._turns.lane(caller.uid, request) or nullcontext():
            return await self._call(request, request_id, caller, deadline, late)

    async def _call(
        self,
        request: Request[Any],
        request_id: str,
        caller: Identity,
        deadline: float | None,
        late: Callable[[msgspec.Raw], None] | None,
    ) -> msgspec.Raw:
        number = next(self._numbers)
        loop = asyncio.get_running_loop()
        pending = self._pending[number] = _Pending(
            request,
            frame(Call(number, request_id, caller, msgspec.Raw(calls.encode(request)))),
            loop.create_future(),
            deadline,
        )
        if self._link:
            pending.sent = True
            self._link.send_frame(pending.frame)
        else:
            self._expire()  # it may have spent its patience in waiting its turn
        try:
            return await asyncio.shield(pending.reply) if late else await pending.reply
        except asyncio.CancelledError:
            if self._pending.pop(number, None) and self._link:
                self._link.send(Abandon(number))
                if late:
                    self._late[number] = late
                    loop.call_later(_LATE_SECONDS, self._late.pop, number, None)
            elif late and pending.reply.done() and not pending.reply.exception():
                late(pending.reply.result())
            raise

    async def describe(self, caller: Identity, *, patient: bool = False) -> Cluster:
        """The cluster without its nodes, perhaps a few seconds old."""
        if self._description is None or time.monotonic() - self._described > _DESCRIPTION_SECONDS:
            reply = await self.call(GetCluster(nodes=False), "describe", caller, patient=patient)
            self._description = msgspec.msgpack.decode(reply, type=Cluster)
            self._described = time.monotonic()
        return self._description

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._stay_connected())
            tasks.create_task(self._watch())

    def received(self, message: Answer | Ping) -> None:
        self._silent_pings = 0
        self._heard = time.monotonic()
        if isinstance(message, Ping):
            return
        pending = self._pending.pop(message.number, None)
        if pending is None:
            if not message.failure and (late := self._late.pop(message.number, None)):
                late(message.reply)
        elif pending.reply.done():
            return
        elif message.failure:
            pending.reply.set_exception(RequestError(message.failure.code, message.failure.detail))
        else:
            pending.reply.set_result(message.reply)

    def closed(self) -> None:
        self._link = None
        self._described = 0.0
        self._lost.set()

    def _greet(self, link: Link[Answer | Ping]) -> "Upstream":
        self._link = link
        self.local_host = link.local_host
        self._silent_pings = 0
        self._lost.clear()
        link.send(Ping())
        for pending in self._pending.values():
            pending.sent = True
            link.send_frame(pending.frame)
        return self

    async def _stay_connected(self) -> None:
        problem, patience = "", Patience()
        while True:
            try:
                address = self._locator.address()
                await connect(
                    address,
                    self._credentials,
                    "requests",
                    lambda peer: peer.role == Role.DISPATCHER,
                    self._greet,
                    patience,
                )
                log.info("connected to the dispatcher at %s", address)
                problem = ""
                await self._lost.wait()
                log.warning("lost the dispatcher")
            except (OSError, ValueError) as error:
                if problem != repr(error):
                    problem = repr(error)
                    log.warning("cannot reach the dispatcher: %s", problem)
            await asyncio.sleep(0.02 if time.monotonic() - self._heard < PATIENCE_SECONDS else 0.25)

    async def _watch(self) -> None:
        """Counts pings, not seconds, so that a pause of the gateway's own is not blamed on the dispatcher."""
        tolerance: float = _SILENT_PINGS
        while True:
            await asyncio.sleep(_PING_SECONDS)
            if self._link:
                self._silent_pings += 1
                self._link.send(Ping())
                if self._silent_pings > tolerance:
                    # It may only be slow, over the very call that is about to be sent again.
                    tolerance = min(2 * tolerance, 8 * _SILENT_PINGS)
                    self._link.close()
                elif self._silent_pings == 1:
                    tolerance = max(tolerance - 0.25, _SILENT_PINGS)
            self._expire()

    def _expire(self) -> None:
        if self._link or time.monotonic() - self._heard <= PATIENCE_SECONDS:
            return
        for number, pending in list(self._pending.items()):
            if pending.deadline and pending.deadline < time.monotonic() and not pending.reply.done():
                del self._pending[number]
                problem = f"the dispatcher has not answered for {PATIENCE_SECONDS} seconds"
                pending.reply.set_exception(calls.unreachable(pending.request, problem, sent=pending.sent))
