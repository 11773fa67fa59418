"""A step's streams between srun and its nodes.

An event is acknowledged only once the user's process has written it and noted its number, so a restart of
anything in between loses and repeats nothing, and a slow reader holds the tasks back.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable
from functools import partial

import msgspec

from batchyard.model.errors import RequestError
from batchyard.model.step import Step
from batchyard.slurm.interactive.process import Channel, Stream, UserProcess
from batchyard.slurm.interactive.tally import Numbered, Progress, merge_exits
from batchyard.slurm.interactive.waiting import alongside
from batchyard.slurm.session import Session
from batchyard.transport import streams
from batchyard.transport.requests import GetStep, StepGrant

_GATHER_SECONDS = 0.05
_CHECK_SECONDS = 5
_BARRIER = "barrier"


class Barrier:
    """PMI: every node sends its part of a round, and each gets them all."""

    def __init__(self, process: UserProcess, nodes: list["NodeRelay"]) -> None:
        self._process = process
        self._nodes = nodes
        self._parts: dict[int, dict[int, bytes]] = {}
        noted = process.recall(_BARRIER)
        self._last = msgspec.msgpack.decode(noted, type=streams.Exchanged) if noted else None

    def arrive(self, index: int, message: streams.Exchange) -> None:
        if self._last and message.round <= self._last.round:
            if message.round == self._last.round:
                self._release(self._last, [self._nodes[index]])
            return
        parts = self._parts.setdefault(message.round, {})
        parts[index] = message.part
        if len(parts) == len(self._nodes):
            del self._parts[message.round]
            self._last = last = streams.Exchanged(
                0, message.round, tuple(part for _, part in sorted(parts.items()))
            )
            # Noted first: a node that passes its last barrier may be gone when the next gateway asks.
            note = msgspec.msgpack.encode(last)
            self._process.write(
                Stream.STDERR, b"", _BARRIER, note, lambda _: self._release(last, self._nodes)
            )

    @staticmethod
    def _release(result: streams.Exchanged, nodes: list["NodeRelay"]) -> None:
        for node in nodes:
            node.send(result)


class NodeRelay:
    """`present` says what to write for an event, and `on_written` gets each write's errno."""

    def __init__(
        self,
        relay: "Relay",
        index: int,
        present: Callable[["NodeRelay", Numbered], tuple[Stream, bytes]],
        on_written: Callable[[int], None],
    ) -> None:
        self._relay = relay
        self._index = index
        self._present = present
        self._on_written = on_written
        self._key = f"node {index}"
        self.share = relay.grant.step.shares[index]
        noted = relay.process.recall(self._key)
        self.progress = msgspec.msgpack.decode(noted, type=Progress) if noted else Progress()
        self._written = self.progress.next_event
        self._held: list[Numbered] = []
        self._channel: Channel | None = None
        self._broken = asyncio.Event()
        self._undelivered: list[streams.ToPort] = []
        self._input: streams.Input | None = None
        self.input_taken = asyncio.Event()
        self.takes_input = not self.progress.finished
        self.gone = False

    async def run(self) -> None:
        since = time.monotonic()
        while not self.gone:
            grant, step = self._relay.grant, self._relay.grant.step
            self._broken.clear()
            with contextlib.suppress(OSError):
                self._channel = channel = await self._relay.process.open_channel(
                    self.share.node, grant.addresses[self._index], self._receive
                )
                try:
                    self.send(
                        streams.Attach(0, step.job, step.attempt, step.id, grant.credential, self._written)
                    )
                    for frame in (*self._undelivered, *filter(None, [self._input])):
                        self.send(frame)
                    self._undelivered.clear()
                    await self._broken.wait()
                finally:
                    self._channel = None
                    channel.close()
                since = time.monotonic()
            if not self.gone:
                self._relay.doubt.set()
                await asyncio.sleep(min(0.02 + (time.monotonic() - since) / 10, 1))

    def send(self, frame: streams.ToPort) -> None:
        if self._channel:
            self._channel.send(msgspec.structs.replace(frame, channel=self._channel.number))

    def deliver(self, frame: streams.ToPort) -> None:
        """Now, or when the node is next attached."""
        if self._channel and not self._broken.is_set():
            self.send(frame)
        elif frame not in self._undelivered:
            self._undelivered.append(frame)

    @property
    def succeeded(self) -> bool:
        """Every task did, and all that they printed has been written."""
        progress = self.progress
        return progress.finished and not progress.failed and self._written == progress.next_event

    def acknowledge(self) -> None:
        self.send(streams.Acknowledge(0, self._written))

    def give_input(self, offset: int, data: bytes) -> None:
        self.input_taken.clear()
        self._input = streams.Input(0, offset, data)
        self.send(self._input)

    def give_up(self) -> None:
        self.gone = True
        self._close_input()
        self._broken.set()

    def _close_input(self) -> None:
        self.takes_input = False
        self._input = None
        self.input_taken.set()

    def _receive(self, message: streams.FromPort | None) -> None:
        match message:
            case streams.Output() | streams.TasksExited() | streams.Finished():
                if message.number >= self.progress.next_event + len(self._held):
                    self._gather(message)
            case streams.InputTaken(closed=True):
                self._close_input()
            case streams.InputTaken() if self._input and message.offset > self._input.offset:
                self._input = None
                self.input_taken.set()
            case streams.Exchange():
                self._relay.barrier.arrive(self._index, message)
            case streams.Gone():
                self.give_up()
            case None:
                self._broken.set()

    def _gather(self, event: Numbered) -> None:
        """Holds a failure back for a moment, so that tasks that fail together share a message."""
        self._held.append(event)
        failure = isinstance(event, streams.TasksExited) and event.status
        if failure and len(self._held) == 1:
            asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._release)
        elif len(self._held) == 1 or isinstance(event, streams.Finished):
            self._release()

    def _release(self) -> None:
        held, self._held = self._held, []
        for event, shown in zip(held, merge_exits(held), strict=True):
            self._pass_on(event, shown)

    def _pass_on(self, event: Numbered, shown: Numbered | None) -> None:
        self.progress.next_event = event.number + 1
        if isinstance(event, streams.TasksExited):
            self.progress.add(event)
        elif isinstance(event, streams.Finished):
            self.progress.finished = True
            self._close_input()
        stream, data = self._present(self, shown) if shown else (Stream.STDERR, b"")
        note = msgspec.msgpack.encode(self.progress)
        self._relay.process.write(stream, data, self._key, note, partial(self._wrote, event.number))

    def _wrote(self, number: int, error: int) -> None:
        self._written = number + 1
        self.acknowledge()
        self._on_written(error)


class Relay:
    def __init__(
        self,
        session: Session,
        grant: StepGrant,
        present: Callable[[NodeRelay, Numbered], tuple[Stream, bytes]],
        on_written: Callable[[int], None],
    ) -> None:
        self._session = session
        self.process = session.process
        self.grant = grant
        self.doubt = asyncio.Event()
        """A node cannot be reached: it may have a new address, or have been given up."""
        self.nodes = [NodeRelay(self, index, present, on_written) for index in range(len(grant.addresses))]
        self.barrier = Barrier(self.process, self.nodes)

    async def run(self) -> Step:
        """Returns the step once the dispatcher has recorded its end."""
        step = self.grant.step
        ended = self._session.call(GetStep(step.job, step.attempt, step.id, wait=True))
        return (await alongside(ended, self._keep_current(), *(node.run() for node in self.nodes))).step

    async def forward_input(self, stream: Stream, ranks: tuple[int, ...] | None) -> None:
        readers = [
            node for node in self.nodes if ranks is None or not set(ranks).isdisjoint(node.share.ranks)
        ]
        offset = 0
        while any(node.takes_input for node in readers):
            offset, data = await self.process.read_input(stream, offset)
            readers = [node for node in readers if node.takes_input]
            for node in readers:
                node.give_input(offset, data)
            for node in readers:
                await node.input_taken.wait()
            if not data:
                return
            offset += len(data)

    async def _keep_current(self) -> None:
        step = self.grant.step
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_CHECK_SECONDS):
                    await self.doubt.wait()
            # Traffic is how TCP finds out that a link is dead.
            for node in self.nodes:
                node.acknowledge()
            if self.doubt.is_set() or step.spec.no_kill:
                self.doubt.clear()
                with contextlib.suppress(RequestError):
                    self._update(await self._session.call(GetStep(step.job, step.attempt, step.id)))
                await asyncio.sleep(0.05)

    def _update(self, grant: StepGrant) -> None:
        if len(grant.addresses) == len(self.nodes):
            self.grant = grant
        busy = set(grant.step.busy_nodes)
        for node in self.nodes:
            if node.share.node not in busy:
                node.give_up()
