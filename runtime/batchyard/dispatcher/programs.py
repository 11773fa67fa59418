"""Runs the mail and power programs, a few at a time and never through a shell."""

import asyncio
import logging
import os
import subprocess

from batchyard.dispatcher.core.events import RunProgram

log = logging.getLogger(__name__)
_AT_ONCE = 4
_MAX_WAITING = 100_000
_TIMEOUT_SECONDS = 600


class Programs:
    """Each program has its own queue, so that slow mail never delays a node's boot."""

    def __init__(self) -> None:
        self._queues: dict[str, asyncio.Queue[RunProgram]] = {}
        self._workers: list[asyncio.Task[None]] = []

    def run(self, run: RunProgram) -> None:
        if run.program not in self._queues:
            queue = self._queues[run.program] = asyncio.Queue(_MAX_WAITING)
            self._workers += (asyncio.create_task(_work(queue)) for _ in range(_AT_ONCE))
        try:
            self._queues[run.program].put_nowait(run)
        except asyncio.QueueFull:
            log.error("too many runs of %s are waiting; dropped %s", run.program, run.arguments)

    def stop(self) -> None:
        for worker in self._workers:
            worker.cancel()


async def _work(queue: asyncio.Queue[RunProgram]) -> None:
    while True:
        run = await queue.get()
        try:
            if status := await _run(run):
                log.error("%s %s ended with status %d", run.program, run.arguments, status)
        except OSError as error:
            log.error("cannot run %s %s: %s", run.program, run.arguments, error)


async def _run(run: RunProgram) -> int:
    environment = {"PATH": os.environ.get("PATH", os.defpath)} | run.environment
    process = await asyncio.create_subprocess_exec(
        run.program, *run.arguments, stdin=subprocess.DEVNULL, env=environment
    )
    try:
        return await asyncio.wait_for(process.wait(), _TIMEOUT_SECONDS)
    except TimeoutError:
        process.kill()
        return await process.wait()
