"""The parts of a job that sbatch, srun and salloc describe alike."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import JobSpec
from batchyard.model.limits import MAX_TEXT_LENGTH
from batchyard.model.process import Streams
from batchyard.model.resources import Resources
from batchyard.slurm.errors import refusal_lines
from batchyard.slurm.plans import AllocationPlan
from batchyard.slurm.session import CommandError, Session
from batchyard.slurm.submit import values
from batchyard.slurm.submit.image import read_image
from batchyard.slurm.submit.resources import for_allocation
from batchyard.slurm.submit.settings import Settings
from batchyard.transport.requests import Submitted

NO_HETEROGENEOUS_JOBS = "heterogeneous jobs are not supported"
_NO_STREAMS = Streams()
_ECHOED = {
    name: "SLURM_" + name.upper().replace("-", "_")
    for name in (
        "cpus-per-gpu", "gpus", "gpus-per-node", "gpus-per-task", "mem-per-gpu", "ntasks-per-core",
        "ntasks-per-gpu", "ntasks-per-socket", "threads-per-core", "gpus-per-socket", "gpu-bind",
    )
}  # fmt: skip

OPTION_VARIABLES = frozenset(
    {*_ECHOED.values(), "SLURM_DISTRIBUTION", "SLURM_DIST_PLANESIZE", "SLURM_ARBITRARY_NODELIST"}
    | {"SLURM_OPEN_MODE", "SLURM_EXPORT_ENV", "SLURM_GET_USER_ENV"}
)
"""A job that is submitted from within another must not take these from it."""


@contextmanager
def refusals(session: Session, action: str) -> Iterator[None]:
    """Words a refused job as Slurm does, and applies SLURM_EXIT_ERROR."""
    try:
        try:
            yield
        except RequestError as error:
            raise CommandError(refusal_lines(session.command, action, error)) from None
    except CommandError as error:
        code = session.environment.get("SLURM_EXIT_ERROR", "")
        if error.exit_code == 1 and code.isascii() and code.isdigit() and 0 < int(code[:4]) < 256:
            error.exit_code = int(code[:4])
        raise


async def relay_notes(session: Session, submitted: Submitted) -> None:
    """What the site's policy has to say of a job that it accepted."""
    if notes := submitted.notes.get(0):
        await session.say("notes", "".join(f"{session.command}: {note}\n" for note in notes), error=True)


def shown(text: str) -> str:
    """For a name that is only displayed, and so may lose bytes that are not UTF-8."""
    return os.fsencode(text[:MAX_TEXT_LENGTH]).decode(errors="replace")


def working_directory(settings: Settings) -> str:
    return settings.checked_text(
        "The directory", os.path.join(settings.session.cwd, *filter(None, [settings.get("chdir")]))
    )


def job_spec(
    settings: Settings, resources: Resources, name: str, command: str, streams: Streams = _NO_STREAMS
) -> JobSpec:
    """Raises RequestError."""
    session, get = settings.session, settings.get
    if get("partition") == "":
        raise RequestError(ErrorCode.INVALID_PARTITION, "--partition is empty")
    batch = session.command == "sbatch"
    if "signal" in settings and settings["signal"].batch_only and not batch:
        raise settings.error("Invalid --signal specification", exit_code=255)
    dependency = values.dependency(settings["dependency"]) if get("dependency") else None
    workdir = working_directory(settings)
    return JobSpec(
        name=get("job-name") or shown(name),
        workdir=workdir,
        resources=for_allocation(resources) if resources.required_nodes else resources,
        partition=get("partition", ""),
        time_limit=get("time"),
        time_min=get("time-min", 0),
        licenses=get("licenses", ""),
        begin=get("begin", 0),
        deadline=get("deadline", 0),
        hold="hold" in settings or settings.get("priority") == 0,
        nice=get("nice", 0),
        priority=get("priority", 0),
        dependency=dependency if dependency and dependency.conditions else None,
        kill_on_invalid_dependency=get("kill-on-invalid-dep", False),
        array=values.array(settings["array"]) if get("array") else None,
        requeue=get("requeue"),
        no_kill=get("no-kill", False),
        streams=streams,
        signal=get("signal"),
        mail_events=get("mail-type", ()),
        mail_user=get("mail-user", ""),
        account=get("account", ""),
        qos=get("qos", ""),
        wckey=get("wckey", ""),
        reservation=get("reservation", ""),
        comment=get("comment", ""),
        command=shown(command),
        submit_dir=shown(session.cwd),
        submit_host=session.host,
        submit_session=session.session_id,
        attended=not batch and "no-shell" not in settings,
        profiling=settings.profiling,
        image=read_image(settings, workdir),
    )


def allocation_plan(settings: Settings, spec: JobSpec) -> AllocationPlan:
    immediate = settings.get("immediate") or None
    return AllocationPlan(spec, immediate, "test-only" in settings, "quiet" in settings, settings.verbosity)


def implied_variables(settings: Settings, resources: Resources) -> dict[str, str]:
    """What the options alone add to the environment. Later sruns read most of these."""
    variables = {
        _ECHOED[name]: settings.spellings[name] if name.startswith("gpu") else str(settings[name])
        for name in _ECHOED.keys() & settings.keys()
    }
    layout, plane_size, pack = settings.distribution
    if layout or pack:
        variables["SLURM_DISTRIBUTION"] = "plane" if plane_size else settings.spellings["distribution"]
    if plane_size:
        variables["SLURM_DIST_PLANESIZE"] = str(plane_size)
    if layout == "arbitrary":
        variables["SLURM_ARBITRARY_NODELIST"] = ",".join(resources.required_nodes)
    if "overcommit" in settings:
        variables["SLURM_OVERCOMMIT"] = "1"
    if "open-mode" in settings:
        variables["SLURM_OPEN_MODE"] = "a" if settings["open-mode"] else "t"
    return variables
