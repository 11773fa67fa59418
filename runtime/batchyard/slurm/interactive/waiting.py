"""Waiting for one thing while doing others."""

import asyncio
import contextlib
import signal
from collections.abc import Coroutine
from typing import Any, NoReturn, TypeVar

from batchyard.model.errors import RequestError
from batchyard.slurm.session import CommandError, Session
from batchyard.transport.requests import Attend

Result = TypeVar("Result")
CAUGHT_SIGNALS = (
    signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM,
    signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM, signal.SIGWINCH,
)  # fmt: skip
MOMENT_SECONDS = 0.2


class Interrupted(Exception):
    def __init__(self, number: int) -> None:
        self.number = number


async def alongside(work: Coroutine[Any, Any, Result], *others: Coroutine[Any, Any, None]) -> Result:
    """Runs the others only while the work lasts. The first exception of any ends them all, unwrapped."""
    main = asyncio.create_task(work)
    pending: set[asyncio.Task[Any]] = {main, *map(asyncio.create_task, others)}
    try:
        while main in pending:
            done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            errors = [error for task in done if (error := task.exception())]
            if errors and main not in done:
                raise errors[0]
        return main.result()
    finally:
        for task in pending:
            task.cancel()


async def interruption(session: Session) -> NoReturn:
    # A command that runs again after the gateway's restart passes its old waits at once, and a signal that
    # came meanwhile is meant for what it is doing now.
    await asyncio.sleep(MOMENT_SECONDS)
    while (number := await session.process.next_signal()) == signal.SIGWINCH:
        pass
    raise Interrupted(number)


async def impatience(session: Session, seconds: int | None, problem: str) -> None:
    """--immediate."""
    if seconds is not None:
        await asyncio.sleep(seconds)
        code = session.environment.get("SLURM_EXIT_IMMEDIATE", "")[:3]
        raise CommandError(
            f"{session.command}: error: {problem}: Requested nodes are busy",
            int(code) if code.isascii() and code.isdigit() else 1,
        )


async def attend(session: Session, job: int, step: int | None = None) -> NoReturn:
    await asyncio.sleep(MOMENT_SECONDS)  # most steps are over by then
    while True:
        with contextlib.suppress(RequestError):  # it has ended, which others find out
            await session.call(Attend(job, step))
        await asyncio.sleep((await session.cluster_spec()).timeouts.attendance / 4)
