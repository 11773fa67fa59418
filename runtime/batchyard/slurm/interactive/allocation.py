"""The allocation that salloc makes, and that srun makes outside a job."""

import asyncio
import contextlib
import time

import msgspec

from batchyard.model import hostlist
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.filters import JobFilter
from batchyard.model.job import Job, JobRef, JobState, Reason
from batchyard.slurm.errors import error_text
from batchyard.slurm.interactive.process import Stream
from batchyard.slurm.interactive.waiting import (
    CAUGHT_SIGNALS,
    MOMENT_SECONDS,
    Interrupted,
    alongside,
    attend,
    impatience,
    interruption,
)
from batchyard.slurm.plans import AllocationPlan
from batchyard.slurm.session import CommandError, Session
from batchyard.slurm.submit.job import refusals, relay_notes
from batchyard.transport.requests import Cancel, Relinquish, Submission, Submit, Submitted, WaitReady

_KEY = "allocation"
_QUEUED = "queued"
_READY = "ready"


def cancellation(job: int) -> Cancel:
    return Cancel(JobFilter(refs=(JobRef(job),)))


async def inform(session: Session, plan: AllocationPlan, text: str) -> None:
    """Once, however often the gateway restarts."""
    if not plan.quiet:
        await session.say(text, f"{session.command}: {text}\n", error=True)


async def allocate(session: Session, plan: AllocationPlan) -> Job:
    """Returns once it has nodes, ready or not. Unless let go, it is cancelled when the command ends."""
    action = "Job submit/allocate failed" if session.command == "salloc" else "Unable to allocate resources"
    with refusals(session, action):
        submitted = await session.hold(Submit((Submission(plan.spec),)), _KEY, _release)
    session.process.catch_signals(CAUGHT_SIGNALS)
    await relay_notes(session, submitted)
    if submitted.started:
        return submitted.started
    if noted := session.process.recall(_KEY):
        return msgspec.msgpack.decode(noted, type=Job)
    job = await _wait(session, plan, submitted.ids[0])
    if not job.under_way:
        ended = error_text(RequestError(ErrorCode.JOB_FINISHED, ""))
        outcome = f"Job ended as {job.state}" + f" ({job.reason})" * (job.reason is not Reason.NONE)
        lines = ["Job has been cancelled" if job.state == JobState.CANCELLED else outcome]
        if session.command == "salloc":
            lines.append(f"Job allocation {job.id} has been revoked.")
        raise _ending(session, *lines, f"error: {action}: {ended}")
    if session.process.recall(_QUEUED) is not None:
        await inform(session, plan, f"job {job.id} has been allocated resources")
    session.process.write(Stream.STDERR, b"", _KEY, msgspec.msgpack.encode(job))
    return job


async def wait_for_nodes(session: Session, plan: AllocationPlan, job: Job) -> Job:
    """While they boot or run the prolog."""
    if not job.configuring:
        return job
    if noted := session.process.recall(_READY):
        return msgspec.msgpack.decode(noted, type=Job)
    spec = await session.cluster_spec()
    may_boot = any(node_set.min_replicas is not None for node_set in spec.node_sets)
    tell = may_boot or plan.verbose or session.command == "salloc"
    nodes = hostlist.compress(job.nodes)
    if tell:
        await inform(session, plan, "Waiting for resource configuration")
    try:
        async with asyncio.timeout(
            job.started + 1 + spec.power.longest_wait - time.time() if may_boot else None
        ):
            ready = session.call(WaitReady(JobRef(job.id)), key=_READY)
            job = await alongside(ready, attend(session, job.id), interruption(session))
    except TimeoutError:
        problem = "error: Something is wrong with the boot of the nodes."
        raise _ending(session, f"error: Nodes {nodes} are still not ready", problem) from None
    except Interrupted:
        raise _interrupted(session, job.id) from None
    if not job.under_way:
        raise _ending(session, f"error: Job allocation {job.id} has been revoked")
    if tell:
        await inform(session, plan, f"Nodes {nodes} are ready for job")
    session.process.write(Stream.STDERR, b"", _READY, msgspec.msgpack.encode(job))
    return job


def keep_allocation(session: Session) -> None:
    session.let_go(_KEY)


async def relinquish(session: Session, job: int, status: int) -> None:
    with contextlib.suppress(RequestError):  # it was revoked meanwhile
        await session.call(Relinquish(job, status))
    session.let_go(_KEY)


def _release(submitted: Submitted) -> Cancel:
    return cancellation(submitted.ids[0])


async def _say_queued(session: Session, plan: AllocationPlan, job: int) -> None:
    if plan.immediate is not None and plan.immediate <= 1:
        return
    await asyncio.sleep(MOMENT_SECONDS)  # not for nodes that the last command's job is just leaving
    session.process.write(Stream.STDERR, b"", _QUEUED)
    if session.command == "salloc":
        await inform(session, plan, f"Pending job allocation {job}")
    await inform(session, plan, f"job {job} queued and waiting for resources")


def _ending(session: Session, *lines: str) -> CommandError:
    return CommandError("\n".join(f"{session.command}: {line}" for line in lines))


def _interrupted(session: Session, job: int) -> CommandError:
    revoked = f"Job allocation {job} has been revoked"
    if session.command == "salloc":
        return _ending(session, f"{revoked}.", "Job aborted due to signal")
    return _ending(session, revoked, f"Force Terminated JobId={job}")


async def _wait(session: Session, plan: AllocationPlan, job: int) -> Job:
    try:
        return await alongside(
            session.call(WaitReady(JobRef(job), configuring=True)),
            _say_queued(session, plan, job),
            attend(session, job),
            interruption(session),
            impatience(session, plan.immediate, "Unable to allocate resources"),
        )
    except Interrupted:
        raise _interrupted(session, job) from None
    except CommandError as error:
        with contextlib.suppress(RequestError):
            await session.call(cancellation(job))
        if session.command == "salloc":
            error.text += f"\nsalloc: Job allocation {job} has been revoked."
        raise
