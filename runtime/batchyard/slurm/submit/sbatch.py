"""sbatch."""

import os

from batchyard.model.job import Job, JobRef, JobState, Script
from batchyard.model.limits import MAX_SCRIPT_BYTES
from batchyard.model.process import Streams
from batchyard.slurm.session import Session
from batchyard.slurm.submit import script
from batchyard.slurm.submit.forecast import forecast
from batchyard.slurm.submit.inheritance import read_inheritance
from batchyard.slurm.submit.job import (
    NO_HETEROGENEOUS_JOBS,
    implied_variables,
    job_spec,
    refusals,
    relay_notes,
)
from batchyard.slurm.submit.resources import read_resources
from batchyard.slurm.submit.settings import Settings
from batchyard.slurm.submit.table import SBATCH
from batchyard.transport.requests import Submission, Submit, WaitEnded

_WRAPPER = b"#!/bin/sh\n# This script was created by sbatch --wrap.\n\n%b\n"


async def run(session: Session) -> int:
    settings = Settings(session)
    with refusals(session, "Batch job submission failed"):
        submission = await read_submission(settings)
        if submission is None:
            return 0
        if "test-only" in settings:
            session.err(await forecast(session, submission))
            return 0
        submitted = await session.call(Submit((submission,)))
    (job,) = submitted.ids
    await relay_notes(session, submitted)
    if "quiet" not in settings:
        line = await _receipt(settings, job)
        if "wait" in settings:
            await session.say("submitted", line)
        else:
            session.out(line)
    if "wait" not in settings:
        return 0
    return max(map(_exit_code, (await session.call(WaitEnded((JobRef(job),)))).jobs), default=1)


async def read_submission(settings: Settings) -> Submission | None:
    session = settings.session
    found, operands = SBATCH.parse(session.arguments, stop_at_operand=True)
    if SBATCH.answer(session, found):
        return None
    if operands[:1] == [":"]:
        raise settings.error(NO_HETEROGENEOUS_JOBS)
    given = dict(found)
    path = operands[0] if operands else None
    if "wrap" in given:
        if operands:
            raise settings.error("Script arguments not permitted with --wrap option")
        name, text = "wrap", _WRAPPER % os.fsencode(given["wrap"])
    else:
        # Before standard input is waited for, a mistake on the command line is reported.
        Settings(session).add(found if path is None else ())
        name = os.path.basename(path or "sbatch")
        text = await settings.read_file(path, MAX_SCRIPT_BYTES, f"Unable to open file {path}")
        script.check(settings, text)
        ignore_foreign = "ignore-pbs" in given or "SBATCH_IGNORE_PBS" in session.environment
        settings.add(script.directives(settings, text, path or "(stdin)", ignore_foreign=ignore_foreign))
    await settings.complete(SBATCH, found)

    resources = await read_resources(settings)
    files = (settings.get(option) or None for option in ("input", "output", "error"))
    stdin, stdout, stderr = (os.devnull if file and file.lower() == "none" else file for file in files)
    streams = Streams(stdin, stdout, stderr, settings.get("open-mode"))
    command = os.path.join(session.cwd, path) if path and not path.startswith(".") else path or ""
    spec = job_spec(settings, resources, name, " ".join([command, *operands[1:]]), streams)
    arguments = tuple(map(os.fsencode, operands[1:]))
    implied = implied_variables(settings, resources)
    inheritance = await read_inheritance(settings, implied, sum(map(len, arguments)))
    return Submission(spec, Script(text, arguments, inheritance))


async def _receipt(settings: Settings, job: int) -> str:
    cluster = await settings.session.cluster_name() if settings.get("clusters") else ""
    if "parsable" in settings:
        return f"{job};{cluster}\n" if cluster else f"{job}\n"
    return f"Submitted batch job {job}{cluster and f' on cluster {cluster}'}\n"


def _exit_code(job: Job) -> int:
    """The script's, or 1 where it was killed or never ran."""
    ran = job.allocation and job.state != JobState.NODE_FAIL
    return os.WEXITSTATUS(job.status) if ran and os.WIFEXITED(job.status) else 1
