"""--mail-type: which events are mailed, under subjects that sites' filters know from Slurm."""

import re

from batchyard.dispatcher.core.events import RunProgram
from batchyard.dispatcher.core.state import State
from batchyard.model import hostlist
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import Job, JobState, MailEvent
from batchyard.model.units import duration

# Mail programs take a leading - as an option, and | or / as a command or a file.
_ADDRESS = re.compile(r"\w[\w.+=%'-]*(@[\w.-]+)?")


def check_address(addresses: str) -> None:
    if addresses and not all(_ADDRESS.fullmatch(address.strip()) for address in addresses.split(",")):
        raise RequestError(ErrorCode.INVALID_REQUEST, f"{addresses!r} is not a user name or a mail address")


def _summarised(job: Job) -> bool:
    return job.array_id is not None and "ARRAY_TASKS" not in job.spec.mail_events


def _run_time(state: State, job: Job) -> str:
    return duration(max((job.ended or int(state.now)) - job.started, 0) if job.started else 0)


def _send(state: State, job: Job, kind: str, detail: str) -> None:
    if _summarised(job):
        subject = f"Slurm Array Summary Job_id={job.family}_* ({job.family})"
    elif job.array_id:
        subject = f"Slurm Array Task Job_id={job.ref} ({job.id})"
    else:
        subject = f"Slurm Job_id={job.id}"
    environment = {
        "SLURM_CLUSTER_NAME": state.manifest.metadata.name,
        "SLURM_JOB_ID": str(job.id),
        "SLURM_JOBID": str(job.id),
        "SLURM_JOB_NAME": job.spec.name,
        "SLURM_JOB_USER": job.owner.user,
        "SLURM_JOB_UID": str(job.owner.uid),
        "SLURM_JOB_PARTITION": job.spec.partition,
        "SLURM_JOB_NODELIST": hostlist.compress(job.nodes),
        "SLURM_JOB_STATE": job.state.value,
        "SLURM_JOB_MAIL_TYPE": kind,
        "SLURM_JOB_RUN_TIME": _run_time(state, job),
    }
    name = "".join(character if character.isprintable() else " " for character in job.spec.name)
    program, address = state.manifest.spec.jobs.mail_program, job.spec.mail_user or job.owner.user
    if program:
        state.outbox.append(
            RunProgram(program, ("-s", f"{subject} Name={name} {kind}{detail}", address), environment)
        )


def began(state: State, job: Job) -> None:
    if "BEGIN" not in job.spec.mail_events:
        return
    if not _summarised(job):
        _send(state, job, "Began", f", Queued time {duration(max(job.started - job.submitted, 0))}")
    elif not any(
        each.started or each.attempt for each in state.families[job.family].records if each is not job
    ):
        _send(state, job, "Began", "")


def ended(state: State, job: Job) -> None:
    events, family = job.spec.mail_events, state.families[job.family]
    if not events or (_summarised(job) and family.active):
        return
    failed = family.failed > 0 if _summarised(job) else job.state is not JobState.COMPLETED
    if _summarised(job):
        codes, states = [each.status >> 8 for each in family.records], {each.state for each in family.records}
        detail = f", {job.state if len(states) == 1 else 'Mixed'}, ExitCode [{min(codes)}-{max(codes)}]"
    else:
        detail = f", Run time {_run_time(state, job)}, {job.state}, ExitCode {job.status >> 8}"
    if job.state is JobState.TIMEOUT and "TIME_LIMIT" in events:
        _send(state, job, "Reached time limit", detail)
    if failed and "FAIL" in events:
        _send(state, job, "Failed", detail)
    elif "END" in events:
        _send(state, job, "Ended", detail)


def happened(state: State, job: Job, event: MailEvent, kind: str) -> None:
    if event in job.spec.mail_events:
        _send(state, job, kind, f", Run time {_run_time(state, job)}")
