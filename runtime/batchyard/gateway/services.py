"""What all of a gateway's connections share."""

import asyncio
import socket
from collections import Counter
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any

from batchyard.gateway.identity import Directory
from batchyard.gateway.nodes import Nodes
from batchyard.gateway.upstream import Upstream
from batchyard.transport.monitor import Measure


@dataclass
class Services:
    upstream: Upstream
    nodes: Nodes
    owner: int | None
    """The only user whom an unprivileged gateway serves."""
    connections_per_user: int
    connections: Counter[int] = field(default_factory=Counter)
    unread: dict[int, dict[asyncio.Transport, int]] = field(default_factory=dict)
    """By user, the sizes of the answers that clients have yet to take."""
    commands: Counter[str] = field(default_factory=Counter)
    directory: Directory = field(default_factory=Directory)
    host: str = field(default_factory=socket.gethostname)
    stopping: bool = False
    """Connections now close because the gateway is ending, and not because their commands have."""
    left_running: dict[tuple[int, int], set[asyncio.Task[Any]]] = field(default_factory=dict)
    """By user and job."""
    _tasks: set[asyncio.Task[None]] = field(default_factory=set)

    def measures(self) -> list[Measure]:
        return [
            Measure("gateway_commands_total", "Commands begun.", self.commands, "command"),
            Measure("gateway_connections", "Commands and requests in progress.", self.connections.total()),
            Measure("gateway_linked", "Whether it has a link to the dispatcher.", self.upstream.linked),
        ]

    def leave_running(self, key: tuple[int, int], task: asyncio.Task[Any]) -> None:
        def done(_: object) -> None:
            self.left_running[key].remove(task)
            if not self.left_running[key]:
                del self.left_running[key]

        self.left_running.setdefault(key, set()).add(task)
        task.add_done_callback(done)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
