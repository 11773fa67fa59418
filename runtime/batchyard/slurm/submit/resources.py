"""Works out nodes, tasks, memory and GPUs from options that imply and limit one another."""

import os
import re
from collections import Counter

from msgspec.structs import replace

from batchyard.model import hostlist
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.limits import MAX_HOSTS, MAX_NUMBER, MAX_SCRIPT_BYTES, MAX_TASKS
from batchyard.model.resources import Resources
from batchyard.slurm.session import CommandError
from batchyard.slurm.submit import values
from batchyard.slurm.submit.settings import MEMORY_OPTIONS, Settings
from batchyard.transport.requests import GetCluster

GPU_OPTIONS = (
    "gpus",
    "gpus-per-node",
    "gpus-per-task",
    "gres",
    "cpus-per-gpu",
    "mem-per-gpu",
    "ntasks-per-gpu",
)


def is_arbitrary(settings: Settings) -> bool:
    return bool(settings.get("distribution", (None,))[0] == "arbitrary")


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
        resources = _per_gpu(settings, await _with_gpus(settings, resources, in_job), in_job)
    if resources.tasks_per_node and not resources.tasks and not resources.max_nodes:
        nodes = resources.min_nodes or (0 if in_job else len(required) or 1)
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


def _divide(settings: Settings, option: str, amount: int, parts: int, what: str) -> int:
    if amount % parts:
        spelling = f"--{option}={settings.spellings[option]}"
        raise settings.error(
            f"{spelling} is not supported: {amount} does not divide evenly by {parts} {what}"
        )
    return amount // parts


async def _with_gpus(settings: Settings, resources: Resources, in_job: bool) -> Resources:
    per_node = settings.get("gpus-per-node", settings.get("gres"))
    per_task = settings.get("gpus-per-task") or None
    total, tasks, nodes = settings.get("gpus"), resources.tasks, resources.min_nodes
    option = "gpus"
    if total is None and per_node is None and tasks and "ntasks-per-gpu" in settings:
        option, total = "ntasks-per-gpu", -(-tasks // settings["ntasks-per-gpu"])
    if total == 0:
        per_node = 0
    elif total and per_task:
        tasks = _divide(settings, option, total, per_task, "GPUs per task")
        if resources.tasks not in (None, tasks):
            raise settings.error("--gpus is not --ntasks times --gpus-per-task")
    elif total:
        if per_node:
            nodes = _divide(settings, option, total, per_node, "GPUs per node")
            if resources.min_nodes and not resources.min_nodes <= nodes <= (
                resources.max_nodes or resources.min_nodes
            ):
                raise settings.error("--gpus is not --nodes times --gpus-per-node")
        elif not nodes and tasks and resources.tasks_per_node:
            nodes = -(-tasks // resources.tasks_per_node)
        elif not nodes:
            nodes = len(resources.required_nodes) or (
                1 if in_job else await _fewest_nodes(settings, total, tasks)
            )
        per_node = _divide(settings, option, total, nodes, "nodes")
        resources = replace(resources, min_nodes=nodes, max_nodes=None)
    return replace(resources, tasks=tasks, gpus_per_node=per_node, gpus_per_task=per_task)


async def _fewest_nodes(settings: Settings, gpus: int, tasks: int | None) -> int:
    """The fewest nodes of the partition that hold the GPUs in equal shares."""
    if gpus == 1 or tasks == 1:
        return 1
    spec = (await settings.session.call(GetCluster(nodes=False))).manifest.spec
    wanted = settings.get("partition") or spec.default_partition
    sets = {name for partition in spec.partitions if partition.name == wanted for name in partition.node_sets}
    largest = max((node_set.gpus for node_set in spec.node_sets if node_set.name in sets), default=0)
    shares = (share for share in range(largest, 0, -1) if gpus % share == 0)
    return min(gpus // next(shares, gpus), tasks or MAX_HOSTS)


def _per_gpu(settings: Settings, resources: Resources, in_job: bool) -> Resources:
    """Restates the amounts that are given for each GPU."""
    per_node, per_task = resources.gpus_per_node, resources.gpus_per_task
    tasks, cpus, memory = (settings.get(f"{name}-per-gpu") for name in ("ntasks", "cpus", "mem"))
    gpus = per_node or per_task
    if not gpus:
        # A step that counts no GPUs has the job's, with the CPUs and memory that go with them.
        if (tasks or cpus or memory) and not in_job:
            raise RequestError(ErrorCode.INVALID_GRES, "an amount per GPU needs --gpus, --gres or the like")
        return resources
    if gpus * max(tasks or 0, cpus or 0, memory or 0) > MAX_NUMBER:
        raise settings.error("the amount per GPU is too large")
    if tasks and not resources.tasks:
        resources = replace(resources, tasks_per_node=tasks * gpus)
    if cpus and per_node:
        resources = replace(resources, min_cpus_per_node=max(cpus * gpus, resources.min_cpus_per_node or 0))
    elif cpus:
        resources = replace(resources, cpus_per_task=cpus * gpus)
    if memory is None:
        return resources
    if per_node or resources.tasks_per_node:
        return replace(
            resources, memory_per_node=memory * (per_node or gpus * (resources.tasks_per_node or 1))
        )
    return replace(resources, memory_per_cpu=-(-memory * gpus // (resources.cpus_per_task or 1)))
