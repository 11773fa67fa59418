"""What runs beside a daemon's work: its metrics port, systemd's watchdog, and certificate renewal."""

import asyncio
import contextlib
import os
import socket
from collections.abc import AsyncIterator

from batchyard.model.node import Address
from batchyard.transport.daemon import ConfigurationError
from batchyard.transport.locator import Locator
from batchyard.transport.monitor import Vitals, serve_monitor
from batchyard.transport.renewal import keep_fresh
from batchyard.transport.tls import Credentials


@contextlib.asynccontextmanager
async def upkeep(
    metrics: Address | None,
    vitals: Vitals,
    credentials: Credentials | None = None,
    locator: Locator | None = None,
) -> AsyncIterator[None]:
    """Entering tells systemd that the daemon has started, which never waits for another daemon."""
    with contextlib.ExitStack() as stack:
        if metrics:
            try:
                stack.callback((await serve_monitor(metrics, vitals)).close)
            except OSError as error:
                raise ConfigurationError(f"cannot serve metrics on {metrics}: {error}") from None
        if credentials:
            stack.callback(asyncio.create_task(keep_fresh(credentials, locator)).cancel)
        # Taken out of the environment, so that nothing that the daemon starts can speak for it.
        if path := os.environ.pop("NOTIFY_SOCKET", ""):
            systemd = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
            systemd.connect(f"\0{path[1:]}" if path.startswith("@") else path)
            systemd.send(b"READY=1")
            if microseconds := int(os.environ.pop("WATCHDOG_USEC", "0")):
                stack.callback(asyncio.create_task(_reassure(systemd, vitals, microseconds / 4e6)).cancel)
        yield


async def _reassure(systemd: socket.socket, vitals: Vitals, seconds: float) -> None:
    while True:
        if vitals.alive():
            with contextlib.suppress(OSError):
                systemd.send(b"WATCHDOG=1", socket.MSG_DONTWAIT)
        await asyncio.sleep(seconds)
