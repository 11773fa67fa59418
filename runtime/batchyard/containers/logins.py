"""Answers `door`: lets a user in who has a job here, and puts the login in that job's extern step.

The step is begun by the first login, so a job that nobody visits pays nothing for it, and the dispatcher is
told and not asked, so logins work while it is away.
"""

import asyncio
import logging
import os
import shlex
import socket
import time
from contextlib import suppress

from batchyard.containers import door
from batchyard.containers.door_rules import VARIABLES
from batchyard.containers.held_job import HeldJob
from batchyard.containers.held_step import HeldStep
from batchyard.containers.holdings import Holdings
from batchyard.containers.protocol import Join, Joined, Launch
from batchyard.containers.spool import Spool
from batchyard.model.process import Identity
from batchyard.model.step import EXTERN_STEP, extern_step
from batchyard.plugins.container import procfs
from batchyard.transport.orders import LoginBegan

log = logging.getLogger(__name__)
_PATIENCE_SECONDS = 15


class Refused(Exception):
    pass


class Logins:
    def __init__(self, holdings: Holdings) -> None:
        self._holdings = holdings
        self._variables = f"{holdings.spool.path}/{VARIABLES}"
        os.makedirs(self._variables, exist_ok=True)
        os.chmod(self._variables, 0o711)
        self._visitors = set(os.listdir(self._variables))

    def tick(self) -> None:
        if self._visitors:
            visited = (job for job in self._holdings.jobs.values() if EXTERN_STEP in job.steps)
            for uid in self._visitors - {str(job.record.job.owner.uid) for job in visited}:
                self._visitors.remove(uid)
                with suppress(OSError):
                    os.unlink(f"{self._variables}/{uid}")

    async def listen(self) -> None:
        spool = self._holdings.spool.path
        listener, folder = socket.socket(socket.AF_UNIX), os.open(spool, os.O_PATH)
        path = f"/proc/self/fd/{folder}/{door.SOCKET}"
        with suppress(FileNotFoundError):
            os.unlink(path)
        listener.bind(path)
        os.chmod(path, 0o600)  # before it listens
        os.close(folder)
        self._server = await asyncio.start_unix_server(self._serve, sock=listener)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                uid, pid = map(int, (await reader.readline()).split())
                job = self._newest_job(uid)
                if pid:
                    await self._join(job, pid)
            writer.write(door.YES)
        except Refused as refusal:
            writer.write(f"{refusal}\n".encode(errors="replace"))
        except (OSError, ValueError) as error:
            log.warning("cannot let a login in: %r", error)
        finally:
            writer.close()

    def _newest_job(self, uid: int) -> HeldJob:
        jobs = [job for job in self._holdings.jobs.values() if job.record.job.owner.uid == uid]
        if running := [job for job in jobs if job.takes_logins]:
            return max(running, key=lambda job: (job.record.job.started, job.key))
        raise Refused("you have no running job on this node")

    async def _join(self, job: HeldJob, pid: int) -> None:
        step, process = job.steps.get(EXTERN_STEP) or self._begin(job), procfs.status(pid)
        if not (step.shepherd and process):
            raise Refused(f"the extern step of job {job.key[0]} has just ended; try again")
        heard = asyncio.Queue[Joined]()
        step.joining[pid] = heard.put_nowait
        step.shepherd.send(Join(pid, process.started))
        answer = await heard.get()
        if answer.problem:
            raise Refused(answer.problem)
        _leave_variables(self._holdings.spool, job.record.job.owner, answer.environment)
        self._visitors.add(str(job.record.job.owner.uid))
        log.info("a login of uid %d has joined job %d", job.record.job.owner.uid, job.key[0])

    def _begin(self, job: HeldJob) -> HeldStep:
        settings, record = self._holdings.settings, job.record
        share = next(s for s in record.job.allocation + record.job.dropped if s.node == settings.options.node)
        launch = Launch(
            record,
            EXTERN_STEP,
            settings.timeouts,
            extern_step(record.job, share, int(time.time())),
            commands=settings.options.commands or "",
        )
        step = job.steps[EXTERN_STEP] = HeldStep(job, EXTERN_STEP, launch)
        self._holdings.report(LoginBegan(*job.key))
        step.start()
        return step


def _leave_variables(spool: Spool, owner: Identity, environment: dict[bytes, bytes]) -> None:
    """For /etc/profile.d, since pam_exec cannot set a login's environment."""
    lines = (f"export {shlex.quote(os.fsdecode(b'='.join(pair)))}\n" for pair in environment.items())
    name = f"{VARIABLES}/{owner.uid}"
    spool.save(name, os.fsencode("".join(lines)), durable=False, reader=owner)
