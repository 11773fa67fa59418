"""scontrol's verbs about jobs, except update."""

import os
import re

from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.filters import JobFilter
from batchyard.model.job import JobRef, JobState
from batchyard.slurm.control.words import job_list
from batchyard.slurm.errors import error_text
from batchyard.slurm.session import CommandError, Session
from batchyard.slurm.submit import values
from batchyard.transport.requests import (
    Failure,
    GetJobs,
    GetScript,
    Hold,
    Release,
    Requeue,
    Resume,
    Suspend,
    Top,
    WaitReady,
)


def parse_jobs(words: list[str]) -> tuple[tuple[JobRef, ...], list[Failure]]:
    refs, failures = [], []
    for word in job_list(words) or [""]:
        try:
            refs.append(JobRef.parse(word))
        except ValueError as error:
            failures.append(Failure(ErrorCode.INVALID_JOB, str(error), word))
    return tuple(refs), failures


def _text(failure: Failure) -> str:
    if failure.code == ErrorCode.JOB_FINISHED:
        return "Job has already finished"
    return error_text(RequestError(failure.code, failure.detail))


def failure_lines(failures: list[Failure]) -> list[str]:
    return [
        f"{failure.subject.replace('[', '').replace(']', '')}: {_text(failure)}"
        if "_" in failure.subject
        else f"{_text(failure)} for job {failure.subject}"
        for failure in failures
    ]


async def hold_or_requeue(session: Session, verb: str, words: list[str]) -> list[str]:
    """Returns the lines that report failures."""
    ids, names = [], []
    for word in words:
        key, equals, value = word.partition("=")
        if equals and key.lower() in ("name", "jobname") and not verb.startswith("requeue"):
            names.append(values.text(value))
        elif key.lower() in ("state", "incomplete"):
            raise CommandError(f"scontrol: error: {verb} {word} is not supported")
        else:
            ids.append(value if equals and key.lower() in ("job", "jobid") else word)
    refs, failures = parse_jobs(ids) if ids else ((), [])
    for selection in JobFilter(refs), JobFilter(names=tuple(names)):
        if not (selection.refs or selection.names):
            continue
        request: Hold | Release | Requeue
        if verb.startswith("requeue"):
            request = Requeue(selection, hold=verb == "requeuehold")
        else:
            request = Release(selection) if verb == "release" else Hold(selection, as_user=verb == "uhold")
        failures += (await session.call(request)).failures
    lines = failure_lines(failures)
    if failures and not verb.startswith("requeue") and "_" not in failures[-1].subject:
        lines.append(f"slurm_suspend error: {_text(failures[-1])}")
    return lines


async def suspend_or_resume(session: Session, verb: str, words: list[str]) -> list[str]:
    refs, failures = parse_jobs([re.sub(r"(?i)^job(id)?=", "", word) for word in words])
    if not refs:
        return failure_lines(failures)
    try:
        failures += (await session.call((Suspend if verb == "suspend" else Resume)(JobFilter(refs)))).failures
    except RequestError as error:
        failures += [Failure(error.code, error.detail, str(ref)) for ref in refs]
    waiting = JobFilter(refs, states=(JobState.SUSPENDED,))
    for job in (await session.call(GetJobs(waiting))).jobs if verb == "resume" else ():
        if job.suspended_for != "administrator":
            session.err(f"scontrol: job {job.ref} will resume once its CPUs are free\n")
    return [f"{error_text(RequestError(each.code, each.detail))} for job {each.subject}" for each in failures]


async def top(session: Session, words: list[str]) -> list[str]:
    refs, failures = parse_jobs(words)
    try:
        failures += (await session.call(Top(JobFilter(refs)))).failures if refs else ()
    except RequestError as error:
        failures += [Failure(error.code, error.detail, str(ref)) for ref in refs]
    return failure_lines(failures)


async def wait_job(session: Session, word: str) -> int:
    try:
        ref = JobRef.parse(word)
    except ValueError:
        raise CommandError(f"Invalid job_id {word}") from None
    try:
        known = (await session.call(GetJobs(JobFilter((ref,)), finished=True))).jobs
        # As in Slurm, it waits for nodes that have been allocated, and not for a turn in the queue.
        running = any(job.under_way for job in known)
        running = running and (await session.call(WaitReady(ref))).under_way
    except RequestError as error:
        if error.code != ErrorCode.INVALID_JOB:
            raise
        known = []
    if not known:
        raise CommandError(f"scontrol: Problem running job {word}")
    if not running:
        raise CommandError(f"scontrol: Job {word} no longer running")
    session.err(f"scontrol: Nodes are ready for job {word}\n")
    return 0


async def write_script(session: Session, word: str, path: str | None) -> int:
    try:
        script = await session.call(GetScript(JobRef.parse(word)))
    except ValueError:
        raise CommandError("job script retrieval failed: Invalid job id specified") from None
    except RequestError as error:
        raise CommandError(f"job script retrieval failed: {error_text(error)}") from None
    if path == "-":
        session.out(os.fsdecode(script.text))
    else:
        path = path or f"slurm-{word}.sh"
        await write_file(session, path, script.text, 0o666 & ~session.umask)
        session.out(f"batch script for job {word} written to {path}\n")
    return 0


async def write_file(session: Session, path: str, data: bytes, mode: int) -> None:
    try:
        await session.write_file(path, data, mode)
    except OSError as error:
        raise CommandError(f"failed to open file `{path}`: {error.strerror}") from None
