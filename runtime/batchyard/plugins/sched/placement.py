"""Packs one job onto nodes: the first that fit, or else the roomiest, filled in order."""

from itertools import islice

from batchyard.model.limits import MAX_HOSTS, MAX_TASKS_PER_NODE
from batchyard.model.resources import Resources, Share, node_range, spread
from batchyard.plugins.sched.pool import Pool, Slot


def _cpus_for(tasks: int, slot: Slot, asked: Resources) -> int:
    if asked.exclusive:
        return slot.node.cpus
    return max((1 if asked.overcommit else tasks) * (asked.cpus_per_task or 1), asked.min_cpus_per_node or 1)


def _memory_for(cpus: int, slot: Slot, asked: Resources) -> int:
    if asked.memory_per_cpu:
        return asked.memory_per_cpu * cpus
    return asked.memory_per_node or slot.node.memory


def room(slot: Slot, asked: Resources) -> int:
    """How many of the job's tasks the node can take."""
    least = asked.tasks_per_node or 1
    cpus = _cpus_for(least, slot, asked)
    if cpus > len(slot.cpus) or _memory_for(cpus, slot, asked) > slot.memory:
        return 0
    if (asked.gpus_per_node or 0) > len(slot.gpus):
        return 0
    usable = (
        min(len(slot.cpus), slot.memory // asked.memory_per_cpu) if asked.memory_per_cpu else len(slot.cpus)
    )
    tasks = usable // (asked.cpus_per_task or 1)
    if asked.overcommit and tasks:
        tasks = MAX_TASKS_PER_NODE
    if asked.gpus_per_task:
        tasks = min(tasks, len(slot.gpus) // asked.gpus_per_task)
    return 0 if tasks < least else asked.tasks_per_node or tasks


def place(pool: Pool, nodes: int, asked: Resources, *, empty: bool = False) -> tuple[Share, ...] | None:
    """Shares on some of these nodes, with sleeping ones last, or None. With `empty`, as if no job ran."""
    if nodes & pool.asleep and not empty and (shares := place(pool, nodes & ~pool.asleep, asked)):
        return shares
    required = pool.mask(asked.required_nodes) if asked.required_nodes else 0
    if asked.needs_images:
        nodes &= pool.runs_images
    if asked.excluded_nodes:
        nodes &= ~pool.mask(asked.excluded_nodes)
    fixed = [(slot, room(slot, asked)) for slot in pool.each(required & nodes, empty=empty)]
    if len(fixed) < len(asked.required_nodes) or not all(tasks for _, tasks in fixed):
        return None
    least, wanted, most = node_range(asked, MAX_HOSTS)
    others = (
        (slot, tasks) for slot in pool.each(nodes & ~required, empty=empty) if (tasks := room(slot, asked))
    )
    first = list(islice(others, wanted - len(fixed)))
    chosen = fixed + first
    if len(chosen) < least:
        return None
    if sum(tasks for _, tasks in chosen) < (asked.tasks or 0):
        chosen = fixed
        missing = (asked.tasks or 0) - sum(tasks for _, tasks in chosen)
        for slot, tasks in sorted([*first, *others], key=lambda pair: -pair[1]):
            if len(chosen) == most or (missing <= 0 and len(chosen) >= wanted):
                break
            chosen.append((slot, tasks))
            missing -= tasks
        if missing > 0:
            return None
    chosen.sort(key=lambda pair: pair[0].bit)
    counts = _task_counts([tasks for _, tasks in chosen], asked)
    return tuple(_share(slot, tasks, asked) for (slot, _), tasks in zip(chosen, counts, strict=True))


def _task_counts(rooms: list[int], asked: Resources) -> list[int]:
    if asked.tasks_per_node:
        return rooms
    if asked.tasks is None:
        return [1] * len(rooms)
    if asked.exclusive or asked.overcommit:
        return [len(ranks) for ranks in spread(asked.tasks, rooms)]
    counts, spare = [], asked.tasks - len(rooms)
    for tasks in rooms:
        counts.append(1 + min(tasks - 1, spare))
        spare -= counts[-1] - 1
    return counts


def _share(slot: Slot, tasks: int, asked: Resources) -> Share:
    cpus = _cpus_for(tasks, slot, asked)
    gpus = max(asked.gpus_per_node or 0, (asked.gpus_per_task or 0) * tasks)
    if not (asked.tasks or asked.tasks_per_node or asked.gpus_per_task):
        tasks = cpus // (asked.cpus_per_task or 1)
    return Share(
        slot.node.name,
        tuple(slot.cpus[:cpus]),
        _memory_for(cpus, slot, asked),
        tasks,
        tuple(slot.gpus if asked.exclusive else slot.gpus[:gpus]),
    )
