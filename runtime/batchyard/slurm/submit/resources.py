"""Works out nodes, tasks and memory from options that imply and limit one another."""

import os
import re
from collections import Counter

from msgspec.structs import replace

from batchyard.model import hostlist
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.limits import MAX_HOSTS, MAX_SCRIPT_BYTES, MAX_TASKS
from batchyard.model.resources import Resources
from batchyard.slurm.session import CommandError
from batchyard.slurm.submit import values
from batchyard.slurm.submit.hardware import GPU_OPTIONS, NODE_OPTIONS, with_gres, with_node_choice
from batchyard.slurm.submit.settings import MEMORY_OPTIONS, Settings


def is_arbitrary(settings: Settings) -> bool:
    return settings.distribution.layout == "arbitrary"


def host_file_names(data: bytes) -> str:
    """A host list from a file's lines, which may have comments and `NAME*COUNT`."""
    names: list[str] = []
    for word in re.sub("#[^\r\n]*", "", data.decode("utf-8-sig")).split():
        pattern, star, times = word.partition("*")
        hosts, repeats = hostlist.expand(pattern), values.positive(times) if star else 1
        if len(names) + len(hosts) * repeats > MAX_HOSTS:
            raise ValueError(f"a host file may name at most {MAX_HOSTS} hosts")
        names += hosts * repeats
    if not names:
        raise ValueError("the host file names no host")
    return ",".join(names)


async def _hosts(settings: Settings, option: str) -> list[str]:
    text = settings.get(option)
    if not text:
        return []
    try:
        if option == "nodefile" or "/" in text:
            problem = f"Invalid --{option} node file: cannot read {text}"
            text = host_file_names(await settings.read_file(text, MAX_SCRIPT_BYTES, problem))
        os.fsencode(text).decode()
        return hostlist.expand(text)
    except ValueError as error:
        raise RequestError(ErrorCode.INVALID_NODE, f"--{option}: {error}") from None


async def read_resources(settings: Settings, *, in_job: bool = False) -> Resources:
    """With an arbitrary layout, `required_nodes` has one entry for each task. Raises RequestError."""
    command = settings.session.command
    _check_alternatives(settings)
    required = await _hosts(settings, "nodefile") or await _hosts(settings, "nodelist")
    least, most = settings.get("nodes", (None, None))
    tasks, per_node = settings.get("ntasks"), settings.get("ntasks-per-node")
    if is_arbitrary(settings):
        if not required:
            raise settings.error("--distribution=arbitrary needs --nodelist or SLURM_HOSTFILE")
        if tasks is None or ("ntasks" in settings.inherited and tasks > len(required)):
            tasks = len(required)
        if tasks > len(required):
            raise settings.error(f"--distribution=arbitrary names {len(required)} nodes for {tasks} tasks")
        required, per_node = required[:tasks], None
        least = most = len(set(required))
    elif required:
        required = list(dict.fromkeys(required))
        if most and len(required) > most:
            if command != "srun":
                raise settings.error(f"invalid number of nodes (-N {len(required)}-{most})")
            await settings.remark(
                "error: Required nodelist includes more nodes than permitted by max-node count "
                f"({len(required)} > {most}). Eliminating nodes from the nodelist."
            )
            required = required[:most]
        least = least and max(least, len(required))
    if tasks and tasks < (asked := least or len(required)):
        await settings.remark(
            f"Warning: can't run {tasks} processes on {asked} nodes, setting nnodes to {tasks}"
        )
        least, most, required = tasks, tasks, required[:tasks]
    if command == "srun" and tasks and least and per_node and per_node != tasks // least:
        if tasks > per_node:
            await settings.remark(
                f"Warning: can't honor --ntasks-per-node set to {per_node} which doesn't match the requested "
                f"tasks {tasks} with the number of requested nodes {least}. Ignoring --ntasks-per-node."
            )
        per_node = None
    if in_job and tasks and most and per_node and tasks > most * per_node:
        per_node = None
    resources = Resources(
        min_nodes=least,
        max_nodes=most if most != least else None,
        tasks=tasks,
        tasks_per_node=per_node,
        cpus_per_task=settings.get("cpus-per-task"),
        min_cpus_per_node=settings.get("mincpus") or None,
        memory_per_node=settings.get("mem"),
        memory_per_cpu=settings.get("mem-per-cpu"),
        exclusive=settings.get("exclusive", False) and not in_job,
        overcommit="overcommit" in settings,
        required_nodes=tuple(required),
        excluded_nodes=tuple(dict.fromkeys(await _hosts(settings, "exclude"))),
    )
    if not settings.keys().isdisjoint(GPU_OPTIONS):
        resources = with_gres(settings, resources, in_job=in_job)
    if not settings.keys().isdisjoint(NODE_OPTIONS):
        resources = with_node_choice(settings, resources, in_job=in_job)
    if resources.tasks_per_node and not resources.tasks and not resources.max_nodes:
        decided_later = in_job or resources.gpus or "*" in resources.constraint
        nodes = resources.min_nodes or (0 if decided_later else len(required) or 1)
        resources = replace(resources, tasks=nodes * resources.tasks_per_node or None)
    if (resources.tasks or 0) > MAX_TASKS:
        raise settings.error(f"a job may have at most {MAX_TASKS} tasks")
    return resources


def for_allocation(resources: Resources) -> Resources:
    """Turns an arbitrary layout's repeated nodes into room for that many tasks."""
    counts = Counter(resources.required_nodes)
    if len(counts) == len(resources.required_nodes):
        return resources
    cpus = None if resources.overcommit else max(counts.values()) * (resources.cpus_per_task or 1)
    return replace(resources, required_nodes=tuple(counts), min_cpus_per_node=cpus)


def _check_alternatives(settings: Settings) -> None:
    if sum(name in settings for name in MEMORY_OPTIONS) > 1:
        problem = "--mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive."
        raise CommandError(f"{settings.session.command}: fatal: {problem}")
    for pair in ("cpus-per-task", "cpus-per-gpu"), ("gpus-per-task", "ntasks-per-gpu"):
        if all(name in settings for name in pair):
            raise settings.error("--{} is mutually exclusive with --{}".format(*pair))
