"""Runs the mail program, a few at a time and never through a shell."""

import asyncio
import logging
import os
import subprocess

from batchyard.dispatcher.core.events import Mail

log = logging.getLogger(__name__)
_AT_ONCE = 4
_MAX_WAITING = 100_000
_TIMEOUT_SECONDS = 60


class Mailer:
    def __init__(self) -> None:
        self._queue = asyncio.Queue[Mail](_MAX_WAITING)

    def post(self, mail: Mail) -> None:
        if self._queue.full():
            log.error("too much mail is waiting; dropped %r", mail.subject)
        elif mail.program:
            self._queue.put_nowait(mail)

    async def run(self) -> None:
        await asyncio.gather(*(self._work() for _ in range(_AT_ONCE)))

    async def _work(self) -> None:
        while True:
            await asyncio.to_thread(_deliver, await self._queue.get())


def _deliver(mail: Mail) -> None:
    try:
        subprocess.run(
            [mail.program, "-s", mail.subject, mail.address],
            stdin=subprocess.DEVNULL,
            env={"PATH": os.environ.get("PATH", os.defpath)} | mail.environment,
            timeout=_TIMEOUT_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError) as error:
        log.error("cannot mail %s: %s", mail.address, error)
