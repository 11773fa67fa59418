"""srun: makes an allocation if it is not in one, creates a step, and stays with it to its end."""

import os
from dataclasses import replace

import msgspec

from batchyard.model import filenames
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.filters import JobFilter
from batchyard.model.job import Job, JobRef
from batchyard.model.process import EXITED_WITH_1
from batchyard.slurm.errors import error_text
from batchyard.slurm.interactive.allocation import allocate, inform, relinquish, wait_for_nodes
from batchyard.slurm.interactive.hooks import run_epilog, run_prolog
from batchyard.slurm.interactive.process import Stream
from batchyard.slurm.interactive.step import StepRun
from batchyard.slurm.interactive.waiting import (
    CAUGHT_SIGNALS,
    Interrupted,
    alongside,
    attend,
    impatience,
    interruption,
)
from batchyard.slurm.plans import SrunPlan
from batchyard.slurm.session import CommandError, Session
from batchyard.slurm.submit import srun as command_line
from batchyard.slurm.submit.forecast import forecast
from batchyard.slurm.submit.job import refusals
from batchyard.transport.requests import CancelStep, CreateStep, GetJobs, StepGrant, Submission

_STEP = "step"
_BUSY = (ErrorCode.NODES_BUSY, ErrorCode.SWITCH_BUSY)


async def run(session: Session) -> int:
    plan = await command_line.plan(session)
    if plan is None:
        return 0
    if plan.allocation.test_only:
        session.err(await forecast(session, Submission(plan.allocation.spec)))
        return 0
    if plan.job is not None:
        if plan.allocation.immediate is None:
            session.be_patient()  # an outage must not fail a running job between two of its steps
        return (await run_step(session, plan, plan.job, None))[1]
    job = await wait_for_nodes(session, plan.allocation, await allocate(session, plan.allocation))
    try:
        status, code = await alongside(run_step(session, plan, job.id, job), attend(session, job.id))
    except CommandError:
        await relinquish(session, job.id, EXITED_WITH_1)
        raise
    await relinquish(session, job.id, status)
    return code


async def run_step(session: Session, plan: SrunPlan, job_id: int, job: Job | None) -> tuple[int, int]:
    """The wait status for the job's record, and srun's exit code."""
    with refusals(session, "Unable to create step"):
        plan = await _name_host(session, await _fit_terminal(session, plan))
        if job is None and (
            plan.stdin_file or plan.stdout_file or plan.stderr_file or plan.prolog or plan.epilog
        ):
            job = await _find_job(session, job_id)
        if job:
            await _open_files(session, plan, job, None)
            await run_prolog(session, plan, job)
        grant = await _create(session, plan, job_id)
        if job:
            await _open_files(session, plan, job, grant.step.id)
    outcome = await StepRun(session, plan, grant).follow()
    session.let_go(_STEP)
    if job:
        await run_epilog(session, plan, job, grant.step.id)
    return outcome


async def _fit_terminal(session: Session, plan: SrunPlan) -> SrunPlan:
    if plan.launch.terminal is None:
        return plan
    size = await session.process.terminal_size()
    launch = msgspec.structs.replace(plan.launch, terminal=size)
    if size is None:
        await session.say(
            "pty", "srun: error: Not using a pseudo-terminal, disregarding --pty option\n", error=True
        )
        launch = msgspec.structs.replace(launch, input_ranks=None, output_rank=None, error_rank=None)
    return replace(plan, launch=launch)


async def _name_host(session: Session, plan: SrunPlan) -> SrunPlan:
    """Scripts use these variables as a meeting point for their tasks."""
    address, inheritance = (await session.host_address()).encode(), plan.launch.inheritance
    added = b"SLURM_LAUNCH_NODE_IPADDR=%s\0SLURM_SRUN_COMM_HOST=%s" % (address, address)
    inheritance = msgspec.structs.replace(inheritance, environment=inheritance.environment + b"\0" + added)
    return replace(plan, launch=msgspec.structs.replace(plan.launch, inheritance=inheritance))


async def _find_job(session: Session, job_id: int) -> Job:
    if noted := session.process.recall("job"):
        return msgspec.msgpack.decode(noted, type=Job)
    for job in (await session.call(GetJobs(JobFilter(refs=(JobRef(job_id),)), finished=True))).jobs:
        if job.id == job_id:
            session.process.write(Stream.STDERR, b"", "job", msgspec.msgpack.encode(job))
            return job
    raise _refusal(job_id, RequestError(ErrorCode.INVALID_JOB, ""))


async def _open_files(session: Session, plan: SrunPlan, job: Job, step: int | None) -> None:
    """Before there is a step, those whose names do not depend on it, so that a bad name starts no task."""
    append = plan.launch.streams.append
    if append is None:
        append = job.spec.streams.append
    writing = os.O_WRONLY | os.O_CREAT | os.O_APPEND | (0 if append else os.O_TRUNC)
    for stream, name, pattern, flags in (
        (Stream.INPUT_FILE, "stdin", plan.stdin_file, os.O_RDONLY),
        (Stream.OUTPUT_FILE, "stdout", plan.stdout_file, writing),
        (Stream.ERROR_FILE, "stderr", plan.stderr_file != plan.stdout_file and plan.stderr_file, writing),
    ):
        if not pattern:
            continue
        named_after_step = filenames.expand(pattern, job, step=0) != filenames.expand(pattern, job, step=1)
        if named_after_step == (step is not None):
            try:
                await session.process.open(stream, filenames.expand(pattern, job, step=step or 0), flags)
            except OSError as error:
                raise CommandError(f"srun: error: Could not open {name} file: {error.strerror}") from None


def _abandonment(grant: StepGrant) -> CancelStep:
    return CancelStep(JobRef(grant.step.job), grant.step.id, at_once=True, abandoned=True)


async def _create(session: Session, plan: SrunPlan, job: int) -> StepGrant:
    failure = f"Unable to create step for job {job}"
    session.process.catch_signals(CAUGHT_SIGNALS)

    async def create() -> StepGrant:
        await session.catch_up(job)
        try:
            return await session.hold(CreateStep(job, plan.step, plan.launch), _STEP, _abandonment)
        except RequestError as error:
            if error.code not in _BUSY:
                raise
            immediate = plan.allocation.immediate
            if immediate is None:
                busy = f"Job {job} step creation temporarily disabled, retrying ({error_text(error)})"
                await inform(session, plan.allocation, busy)
        grant = await alongside(
            session.hold(CreateStep(job, plan.step, plan.launch, wait=True), _STEP, _abandonment),
            impatience(session, immediate, failure),
        )
        if immediate is None:
            await inform(session, plan.allocation, f"Step created for job {job}")
        return grant

    try:
        return await alongside(create(), interruption(session))
    except RequestError as error:
        raise _refusal(job, error) from None
    except Interrupted as signal:
        ended = error_text(RequestError(ErrorCode.JOB_FINISHED, ""))
        raise CommandError(
            f"srun: Cancelled pending job step with signal {signal.number}\nsrun: error: {failure}: {ended}"
        ) from None


def _refusal(job: int, error: RequestError) -> CommandError:
    text = error_text(error)
    advice = f"srun: Check SLURM_JOB_ID environment variable. Expired or invalid job {job}"
    if error.code == ErrorCode.JOB_FINISHED:
        return CommandError(f"srun: error: Slurm job {job} has expired\n{advice}")
    if error.code in (ErrorCode.INVALID_JOB, ErrorCode.JOB_PENDING):
        return CommandError(f"srun: error: Unable to confirm allocation for job {job}: {text}\n{advice}")
    if error.code == ErrorCode.INVALID_NODE_COUNT:
        return CommandError(f"srun: error: {error.detail}")
    cause = f"srun: error: {error.detail}\n" if error.code == ErrorCode.UNREACHABLE else ""
    return CommandError(f"{cause}srun: error: Unable to create step for job {job}: {text}")
