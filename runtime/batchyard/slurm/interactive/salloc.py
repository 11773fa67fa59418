"""salloc: holds an allocation while a command of the user's runs on this host."""

import contextlib
import os
import signal

from batchyard.model.environment import inherited, job_environment
from batchyard.model.errors import RequestError
from batchyard.model.job import Job, JobRef, JobState
from batchyard.slurm.interactive.allocation import (
    allocate,
    cancellation,
    inform,
    keep_allocation,
    relinquish,
    wait_for_nodes,
)
from batchyard.slurm.interactive.process import Stream
from batchyard.slurm.interactive.waiting import Interrupted, alongside, attend
from batchyard.slurm.plans import SallocPlan
from batchyard.slurm.session import CommandError, Session
from batchyard.slurm.submit import salloc as command_line
from batchyard.slurm.submit.forecast import forecast
from batchyard.transport.requests import Submission, WaitEnded

_ORDINARY_ENDS = (signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGQUIT)
_REVOKED = "revoked"


async def run(session: Session) -> int:
    plan = await command_line.plan(session)
    if plan is None:
        return 0
    if plan.allocation.test_only:
        session.err(await forecast(session, Submission(plan.allocation.spec)))
        return 0
    job = await allocate(session, plan.allocation)
    await inform(session, plan.allocation, f"Granted job allocation {job.id}")
    job = await wait_for_nodes(session, plan.allocation, job)
    if plan.no_shell:
        keep_allocation(session)
        return 0
    try:
        status = await alongside(
            _run_command(session, plan, job),
            attend(session, job.id),
            _watch(session, plan, job),
            _obey_signals(session, job),
        )
        number = status & 0x7F
        code = int(number not in _ORDINARY_ENDS) if number else status >> 8
    except Interrupted:
        session.process.signal_child(signal.SIGHUP)
        status, code = 0, 1
    if session.process.recall(_REVOKED) is None:
        await inform(session, plan.allocation, f"Relinquishing job allocation {job.id}")
    await relinquish(session, job.id, status)
    return code


async def _run_command(session: Session, plan: SallocPlan, job: Job) -> int:
    command = plan.command or (session.environment.get("SHELL") or await session.login_shell(),)
    added = job_environment(job, await session.cluster_name()) | plan.environment
    variables = inherited(session.raw_environment) | {
        os.fsencode(k): os.fsencode(v) for k, v in added.items()
    }
    directory = "" if job.spec.workdir == session.cwd else job.spec.workdir
    try:
        return await session.process.run_child(
            command, b"\0".join(map(b"=".join, variables.items())), directory
        )
    except OSError as error:
        raise CommandError(f"salloc: error: fork failed: {error.strerror}") from None


async def _watch(session: Session, plan: SallocPlan, job: Job) -> None:
    if session.process.recall(_REVOKED) is not None:
        return
    (ended,) = (await session.call(WaitEnded((JobRef(job.id),)))).jobs
    text = f"salloc: Job allocation {job.id} has been revoked.\n"
    if ended.state == JobState.TIMEOUT:
        text = f"salloc: Job {job.id} has exceeded its time limit and its allocation has been revoked.\n"
    elif ended.state == JobState.NODE_FAIL:
        text = f"salloc: error: Node failure in job {job.id}\n{text}"
    if plan.kill_signal:
        session.process.signal_child(plan.kill_signal)
    session.process.write(Stream.STDERR, b"" if plan.allocation.quiet else text.encode(), _REVOKED)


async def _obey_signals(session: Session, job: Job) -> None:
    while (number := await session.process.next_signal()) != signal.SIGHUP:
        if number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM):
            with contextlib.suppress(RequestError):
                await session.call(cancellation(job.id))
    raise Interrupted(number)
