"""What a request takes of one node."""

from functools import lru_cache
from typing import NamedTuple

from batchyard.model import gres
from batchyard.model.limits import MAX_TASKS_PER_NODE
from batchyard.model.resources import Resources, Share, counted
from batchyard.plugins.sched.pool import Slot


class Needs(NamedTuple):
    """Lower bounds, by "cpu", "memory", "gpu", "gpu:TYPE", "name" and "name:type"."""

    node: dict[str, int]
    """On every node that it uses."""
    unit: dict[str, int]
    """For each of `units` tasks or GPUs, which may be spread over nodes."""
    units: int
    """0 where the number of nodes alone decides."""
    whole: bool


def _least_tasks(asked: Resources) -> int:
    return asked.tasks_per_node or (asked.gpus and asked.tasks_per_gpu) or 1


def _gpus_for(tasks: int, asked: Resources) -> int:
    return max(asked.gpus_per_node or 0, (asked.gpus_per_task or 0) * tasks, 1 if asked.gpus else 0)


def _cpus_for(tasks: int, gpus: int, asked: Resources) -> int:
    return max(
        (1 if asked.overcommit else tasks) * (asked.cpus_per_task or 1),
        asked.min_cpus_per_node or 1,
        gpus * (asked.cpus_per_gpu or 0),
    )


def _memory_for(cpus: int, gpus: int, asked: Resources, whole: int) -> int:
    if asked.memory_per_cpu:
        return asked.memory_per_cpu * cpus
    return gpus * (asked.memory_per_gpu or 0) or asked.memory_per_node or whole


def _usable_cpus(slot: Slot, asked: Resources) -> int:
    free = len(slot.cpus)
    return min(free, slot.memory // asked.memory_per_cpu) if asked.memory_per_cpu else free


def gpu_room(slot: Slot, asked: Resources) -> int:
    """How many GPUs the node can give, with the CPUs, memory and tasks that go with each."""
    gpus = len(gres.usable_gpus(slot.gpus, slot.node.gpu_types, asked.gpu_type))
    if asked.cpus_per_gpu:
        gpus = min(gpus, _usable_cpus(slot, asked) // asked.cpus_per_gpu)
    if asked.memory_per_gpu:
        gpus = min(gpus, slot.memory // asked.memory_per_gpu)
    if asked.gpus and asked.tasks_per_gpu and not asked.overcommit:
        gpus = min(gpus, _usable_cpus(slot, asked) // (asked.tasks_per_gpu * (asked.cpus_per_task or 1)))
    return gpus


def room(slot: Slot, asked: Resources) -> int:
    """How many of the job's tasks the node can take. Features and the like are `eligible`'s to check."""
    cpus = _usable_cpus(slot, asked)
    if cpus < (asked.min_cpus_per_node or 1) or (asked.exclusive and cpus < slot.node.cpus):
        return 0
    if not (asked.memory_per_cpu or asked.memory_per_gpu) and (
        (asked.memory_per_node or slot.node.memory) > slot.memory
    ):
        return 0
    tasks = cpus // (asked.cpus_per_task or 1)
    if asked.overcommit and tasks:
        tasks = MAX_TASKS_PER_NODE
    if asked.gpus_per_node or asked.gpus_per_task or asked.gpus:
        gpus = gpu_room(slot, asked)
        if gpus < (asked.gpus_per_node or 1):
            return 0
        if asked.gpus_per_task:
            tasks = min(tasks, gpus // asked.gpus_per_task)
    if asked.gres and (
        gres.pick_counted(slot.gres, asked.gres) is None
        or gres.pick_gpus(slot.gpus, slot.node.gpu_types, asked, 0) is None
    ):
        return 0
    if asked.tasks_per_node:
        return asked.tasks_per_node if tasks >= asked.tasks_per_node else 0
    return tasks


def share(slot: Slot, tasks: int, portion: int, asked: Resources) -> Share:
    """`portion` is the node's part of `asked.gpus`."""
    node = slot.node
    count = max(_gpus_for(tasks, asked), portion) if slot.gpus else 0
    cpus = node.cpus if asked.exclusive else _cpus_for(tasks, count, asked)
    gpus: tuple[int, ...] = ()
    amounts = (asked.gres and gres.pick_counted(slot.gres, asked.gres)) or ()
    if asked.exclusive:
        gpus, amounts = tuple(slot.gpus), tuple(pair for pair in slot.gres.items() if pair[1] > 0)
    elif count:
        gpus = gres.pick_gpus(slot.gpus, node.gpu_types, asked, count) or ()
    if not (asked.tasks or asked.tasks_per_node or asked.gpus_per_task):
        tasks = cpus // (asked.cpus_per_task or 1)
    return Share(
        node.name,
        tuple(slot.cpus[:cpus]),
        min(_memory_for(cpus, len(gpus), asked, node.memory), slot.memory),
        tasks,
        gpus,
        amounts,
        tuple(node.gpu_types[gpu] for gpu in gpus) if node.gpu_types else (),
    )


def _amounts(cpus: int, memory: int, gpus: int, asked: Resources) -> dict[str, int]:
    amounts = {"cpu": cpus, "memory": memory, "gpu": gpus, f"gpu:{asked.gpu_type}": asked.gpu_type and gpus}
    return {key: int(count) for key, count in amounts.items() if count}


@lru_cache(maxsize=4096)
def needs(asked: Resources) -> Needs:
    tasks = _least_tasks(asked)
    gpus = _gpus_for(tasks, asked)
    cpus = _cpus_for(tasks, gpus, asked)
    node = _amounts(cpus, _memory_for(cpus, gpus, asked, 1), gpus, asked) | dict(counted(asked.gres))
    if asked.gpus:
        units, tasks, gpus = asked.gpus, asked.tasks_per_gpu or 0, 1
    elif asked.tasks and not asked.tasks_per_node:
        units, tasks, gpus = asked.tasks, 1, asked.gpus_per_task or 0
    else:
        return Needs(node, {}, 0, asked.exclusive)
    cpus = max(
        0 if asked.overcommit else tasks * (asked.cpus_per_task or 1), gpus * (asked.cpus_per_gpu or 0)
    )
    memory = cpus * (asked.memory_per_cpu or 0) or gpus * (asked.memory_per_gpu or 0)
    unit = _amounts(cpus, memory, gpus, asked)
    return Needs(node, unit, units if unit else 0, asked.exclusive)
