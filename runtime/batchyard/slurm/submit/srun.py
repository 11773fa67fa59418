"""Reads srun's command line, and the variables through which it inherits a job's options."""

import os
import re
from typing import NamedTuple

from msgspec.structs import replace

from batchyard.model.job import JobSpec
from batchyard.model.limits import MAX_TASKS
from batchyard.model.process import Streams
from batchyard.model.resources import Resources
from batchyard.model.step import Program, StepSpec, TaskLaunch, Terminal
from batchyard.slurm.plans import SrunPlan
from batchyard.slurm.session import CommandError, Session
from batchyard.slurm.submit import multiprog
from batchyard.slurm.submit.hardware import GPU_OPTIONS
from batchyard.slurm.submit.image import read_image
from batchyard.slurm.submit.inheritance import read_inheritance
from batchyard.slurm.submit.job import (
    NO_HETEROGENEOUS_JOBS,
    allocation_plan,
    implied_variables,
    job_spec,
    refusals,
    shown,
    working_directory,
)
from batchyard.slurm.submit.resources import is_arbitrary, read_resources
from batchyard.slurm.submit.settings import MEMORY_OPTIONS, Settings
from batchyard.slurm.submit.table import SRUN

_PER_TASK_OR_NODE = re.compile(r"%[0-9]*[tnN]")


class _Route(NamedTuple):
    """Where one stream goes. With nothing set, it joins srun's own to every task."""

    node_file: str | None = None
    srun_file: str | None = None
    rank: int | None = None


async def plan(session: Session) -> SrunPlan | None:
    """None if it has only printed help, the version or the MPI types."""
    settings = Settings(session)
    with refusals(session, "Unable to allocate resources"):
        found, command = SRUN.parse(session.arguments, stop_at_operand=True)
        if SRUN.answer(session, found):
            return None
        await settings.complete(SRUN, found)
        if settings.get("mpi") == "list":
            session.out("MPI plugin types are...\n\tnone\n\tpmi2\n")
            return None
        if not command and "test-only" not in settings:
            raise CommandError("srun: fatal: No command given to execute.")
        if ":" in command:
            raise settings.error(NO_HETEROGENEOUS_JOBS)
        return await _plan(settings, command or ["srun"])


async def _plan(settings: Settings, command: list[str]) -> SrunPlan:
    job = None if "test-only" in settings else settings.get("jobid")
    _settle_inherited(settings, in_job=bool(job))
    if "relative" in settings and not job:
        raise CommandError("srun: fatal: --relative option invalid for job allocation request")
    if "relative" in settings and settings.keys() & {"nodelist", "exclude"}:
        raise settings.error("-r,--relative not allowed with -w,--nodelist or -x,--exclude.")
    programs = await _programs(settings, command)
    resources = await read_resources(settings, in_job=bool(job))
    name = settings.get("job-name") or shown(os.path.basename(command[0]))
    workdir = working_directory(settings)
    spec = JobSpec(name, workdir) if job else job_spec(settings, resources, name, command[0])

    stdin, stdout, stderr = _routes(settings, resources.tasks or MAX_TASKS)
    implied = implied_variables(settings, resources)
    if settings.get("job-name"):
        implied["SLURM_JOB_NAME"] = name
    size = sum(len(word) for program in programs for word in program.argv)
    launch = TaskLaunch(
        programs,
        workdir,
        await read_inheritance(settings, implied, size),
        Streams(stdin.node_file, stdout.node_file, stderr.node_file, settings.get("open-mode")),
        input_ranks=() if stdin.node_file else None if stdin.rank is None else (stdin.rank,),
        output_rank=stdout.rank,
        error_rank=stderr.rank,
        label="label" in settings,
        preserve_counts="preserve-env" in settings,
        unbuffered="unbuffered" in settings or "pty" in settings,
        terminal=Terminal(0, 0) if "pty" in settings else None,
        cpu_binding=settings.get("cpu-bind"),
        gpu_binding=settings.get("gpu-bind"),
        pmi=settings.get("mpi") == "pmi2",
        task_prolog=settings.get("task-prolog") or None,
        task_epilog=settings.get("task-epilog") or None,
        image=read_image(settings, workdir, in_job=True) if job else None,
    )
    return SrunPlan(
        allocation_plan(settings, spec),
        job,
        _step(settings, name, resources, in_job=bool(job)),
        launch,
        stdin.srun_file,
        stdout.srun_file,
        stderr.srun_file,
        wait_after_first_exit=settings.get("wait", 0),
        quit_on_interrupt="quit-on-interrupt" in settings,
        disable_status="disable-status" in settings,
        prolog=_hook(settings, "prolog"),
        epilog=_hook(settings, "epilog"),
    )


def _hook(settings: Settings, option: str) -> str | None:
    program: str = settings.get(option, "")
    return None if program.lower() in ("", "none") else program


def _settle_inherited(settings: Settings, *, in_job: bool) -> None:
    environment = settings.session.environment
    if in_job:
        # The dispatcher knows the job's GPUs and memory, and these variables may be an outer job's.
        for name in settings.inherited & {"job-name", *GPU_OPTIONS, *MEMORY_OPTIONS} - {"gres"}:
            settings.drop(name)
        if settings.distribution.pack and "ntasks" in settings and "nodes" in settings.inherited:
            settings.drop("nodes")
    if settings.keys() & {"nodelist", "nodefile"}:
        if is_arbitrary(settings) and "distribution" in settings.inherited:
            settings.drop("distribution")
    elif is_arbitrary(settings):
        settings.add([("nodelist", environment.get("SLURM_ARBITRARY_NODELIST", ""))])


async def _programs(settings: Settings, command: list[str]) -> tuple[Program, ...]:
    argv = tuple(map(os.fsencode, command))
    if "multi-prog" not in settings:
        return (Program(argv),)
    path = command[0]
    data = await settings.read_file(
        path, multiprog.MAX_FILE_BYTES, f"Could not open multi_prog config file {path}"
    )
    tasks, (nodes, _) = settings.get("ntasks"), settings.get("nodes", (1, 1))
    if tasks is None and "ntasks-per-node" in settings:
        tasks = nodes * settings["ntasks-per-node"]
    try:
        programs = multiprog.read_programs(data, path, tasks, argv[1:], nodes)
    except ValueError as error:
        raise settings.error(*str(error).split("\n")) from None
    settings["ntasks"] = sum(len(program.ranks or ()) for program in programs)
    return programs


def _step(settings: Settings, name: str, resources: Resources, *, in_job: bool) -> StepSpec:
    layout, plane_size, pack = settings.distribution
    implies_exact = "cpus-per-task" in settings or (in_job and settings.get("exclusive", False))
    if settings.get("exclusive") and in_job and "overlap" in settings:
        raise settings.error("--exclusive and --overlap are mutually exclusive")
    ports = settings.get("resv-ports")
    if ports is None and "resv-ports" in settings:
        ports = (resources.tasks_per_node or -(-(resources.tasks or 1) // (resources.min_nodes or 1))) + 1
    if not in_job:
        # The step has all of the allocation that is made for it.
        resources = replace(
            Resources(tasks=resources.tasks, tasks_per_node=resources.tasks_per_node),
            cpus_per_task=resources.cpus_per_task,
            gpus_per_task=resources.gpus_per_task,
            overcommit=resources.overcommit,
            required_nodes=resources.required_nodes if layout == "arbitrary" else (),
        )
    return StepSpec(
        name,
        resources,
        distribution=layout,
        plane_size=plane_size or 1,
        relative=settings.get("relative"),
        exact="exact" in settings or (implies_exact and "whole" not in settings),
        overlap="overlap" in settings,
        time_limit=settings.get("time", 0) if in_job else 0,
        kill_on_bad_exit=settings.get("kill-on-bad-exit", False),
        no_kill=settings.get("no-kill", False),
        reserved_ports=ports or None,
        profiling=settings.profiling,
        pack=pack,
    )


def _routes(settings: Settings, tasks: int) -> tuple[_Route, _Route, _Route]:
    if "pty" in settings:
        if settings.keys() & {"input", "output", "error"}:
            raise settings.error("--input, --output and --error cannot be combined with --pty")
        return _Route(rank=0), _Route(rank=0), _Route(rank=0)
    stdin, stdout = (_route(settings.get(name, ""), tasks) for name in ("input", "output"))
    if not settings.get("error"):
        return stdin, stdout, stdout
    stderr = _route(settings["error"], tasks)
    if stdout.node_file and not stderr.node_file:
        # Once standard output is a file on the nodes, standard error cannot come back to srun.
        if stdout.node_file == os.devnull:
            return stdin, _Route(srun_file=os.devnull), stderr
        if not stderr.srun_file:
            raise settings.error("--error must be a file where --output is one for each task or node")
        stderr = _Route(node_file=stderr.srun_file)
    return stdin, stdout, stderr


def _route(mode: str, tasks: int) -> _Route:
    if mode.lower() in ("", "all", "-"):
        return _Route()
    if mode.lower() == "none" or mode == os.devnull:
        return _Route(node_file=os.devnull)
    if re.fullmatch("[0-9]{1,6}", mode) and int(mode) < tasks:
        return _Route(rank=int(mode))
    if "\\" not in mode and _PER_TASK_OR_NODE.search(mode.replace("%%", "")):
        return _Route(node_file=mode)
    return _Route(srun_file=mode)
