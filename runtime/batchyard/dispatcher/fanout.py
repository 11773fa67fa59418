"""Sends orders to many nodes at once.

An order is encoded once and joins each node's own lane, so a dead node holds up only its own orders. A lane
has at most `window` unacknowledged orders in flight, and one turn of the loop makes at most `width` sends;
the rest wait. When a link closes its orders are dropped, since the core sends what is still wanted when the
node registers again. Signals, which leave no state to send from, are kept and retried then.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Protocol

from batchyard.transport.framing import frame
from batchyard.transport.orders import Order, SignalSteps

log = logging.getLogger(__name__)
_MAX_RETRIES_KEPT = 1000


class Channel(Protocol):
    def send_frame(self, data: bytes) -> None: ...

    def close(self) -> None: ...


@dataclass(slots=True, eq=False)
class Operation:
    name: str
    data: bytes
    began: float
    retry: bool
    unsettled: int = 0
    waiter: asyncio.Future[None] | None = None


@dataclass(slots=True, eq=False)
class _Lane:
    channel: Channel
    heard: float
    progressed: float
    acknowledged: int = 0
    waiting: deque[Operation] = field(default_factory=deque)
    in_flight: deque[Operation] = field(default_factory=deque)


class FanOut:
    def __init__(
        self, timeout: float, clock: Callable[[], float], *, window: int = 256, width: int = 512
    ) -> None:
        self.timeout = timeout
        self._clock = clock
        self._window = window
        self._width = width
        self._lanes: dict[str, _Lane] = {}
        self._due: dict[_Lane, None] = {}
        self._retries: dict[str, deque[Operation]] = {}
        self._pump_scheduled = False

    def attach(self, node: str, channel: Channel) -> None:
        self.detach(node)
        self._lanes[node] = _Lane(channel, self._clock(), self._clock())

    def detach(self, node: str) -> float:
        """Returns how long it had been silent."""
        lane = self._lanes.pop(node, None)
        if lane is None:
            return 0.0
        self._due.pop(lane, None)
        for operation in (*lane.in_flight, *lane.waiting):
            self._keep_for_retry(node, operation)
            self._settle(operation)
        return self._clock() - lane.heard

    def send(self, nodes: Iterable[str], order: Order) -> Operation:
        """Queues it for `pump`."""
        operation = Operation(
            type(order).__name__, frame(order), self._clock(), isinstance(order, SignalSteps)
        )
        for node in nodes:
            self._queue(node, operation)
        return operation

    async def settled(self, operation: Operation) -> None:
        """Returns once each node has it, has timed out, or is not linked."""
        if operation.unsettled:
            operation.waiter = asyncio.get_running_loop().create_future()
            await operation.waiter

    def heard(self, node: str) -> None:
        if lane := self._lanes.get(node):
            lane.heard = self._clock()

    def retry(self, node: str) -> None:
        """Call once a node that has registered again has been sent its jobs."""
        for operation in self._retries.pop(node, ()):
            operation.began = self._clock()
            self._queue(node, operation)

    def acknowledged(self, node: str, orders: int) -> None:
        if lane := self._lanes.get(node):
            lane.progressed = self._clock()
            while lane.acknowledged < orders and lane.in_flight:
                lane.acknowledged += 1
                self._settle(lane.in_flight.popleft())
            if lane.waiting:
                self._due[lane] = None
                self.pump()

    def pump(self) -> None:
        budget = self._width
        while self._due and budget:
            lane = next(iter(self._due))
            del self._due[lane]
            if not lane.in_flight:
                lane.progressed = self._clock()
            while lane.waiting and len(lane.in_flight) < self._window and budget:
                lane.in_flight.append(lane.waiting.popleft())
                lane.channel.send_frame(lane.in_flight[-1].data)
                budget -= 1
            if lane.waiting and len(lane.in_flight) < self._window:
                self._due[lane] = None
        if self._due and not self._pump_scheduled:
            self._pump_scheduled = True
            asyncio.get_running_loop().call_soon(self._pump_again)

    def watch(self) -> None:
        """Closes the links of nodes that have been silent, or have taken no order, for the timeout."""
        oldest = self._clock() - self.timeout
        for node, lane in list(self._lanes.items()):
            if lane.heard < oldest or (lane.in_flight and lane.progressed < oldest):
                log.warning("node %s is not responding", node)
                lane.channel.close()

    def shut_down(self) -> None:
        for node, lane in list(self._lanes.items()):
            self.detach(node)
            lane.channel.close()

    def _pump_again(self) -> None:
        self._pump_scheduled = False
        self.pump()

    def _queue(self, node: str, operation: Operation) -> None:
        if lane := self._lanes.get(node):
            operation.unsettled += 1
            lane.waiting.append(operation)
            self._due[lane] = None
        else:
            self._keep_for_retry(node, operation)

    def _keep_for_retry(self, node: str, operation: Operation) -> None:
        if operation.retry:
            self._retries.setdefault(node, deque(maxlen=_MAX_RETRIES_KEPT)).append(operation)

    def _settle(self, operation: Operation) -> None:
        operation.unsettled -= 1
        if not operation.unsettled:
            seconds = self._clock() - operation.began
            if seconds > 2 * self.timeout:
                log.warning("sending %s took %.1f s", operation.name, seconds)
            if operation.waiter and not operation.waiter.done():
                operation.waiter.set_result(None)
