"""Lays a step out within its job's allocation. Steps share no CPU or GPU unless one overlaps."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise

from msgspec.structs import replace

from batchyard.dispatcher.core.fit import check_counts
from batchyard.model import gres
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import Job
from batchyard.model.limits import MAX_TASKS, MAX_TASKS_PER_NODE
from batchyard.model.resources import Resources, Share, deal, node_range, spread
from batchyard.model.step import BATCH_STEP, Step, StepShare, StepSpec


def lay_out(job: Job, spec: StepSpec, running: Iterable[Step]) -> tuple[StepShare, ...] | None:
    """None while other steps are in the way. Raises if it could not fit even without them."""
    asked, of_job = _with_defaults(job, spec), job.spec.resources
    whole = _candidates(job, spec, asked)
    shares = None
    if of_job.gpus_per_task and not _asks_for_gpus(asked):
        # Or steps that run side by side would each give their first task the job's first GPU.
        each = replace(asked, gpus_per_task=of_job.gpus_per_task, gpu_type=of_job.gpu_type)
        asked = each if (shares := _fit(spec, each, whole)) else asked
    shares = shares or _fit(spec, asked, whole)
    if shares is None and asked.tasks and asked.tasks_per_node:
        # Slurm too lets the task count win where the job's CPUs lie unevenly.
        asked = replace(asked, tasks_per_node=None)
        shares = _fit(spec, asked, whole)
    if shares is None:
        raise _why_not(asked, whole)
    rivals = [step for step in running if step.id != BATCH_STEP and not step.spec.overlap]
    return (
        _fit(spec, asked, _less(job, whole, rivals, spec, asked)) if rivals and not spec.overlap else shares
    )


def _asks_for_gpus(asked: Resources) -> bool:
    return asked.gpus_per_node is not None or asked.gpus_per_task is not None or asked.gpus is not None


def _with_defaults(job: Job, spec: StepSpec) -> Resources:
    asked, of_job = spec.resources, job.spec.resources
    listed = asked.required_nodes
    asked = replace(
        asked, required_nodes=tuple(dict.fromkeys(listed)), overcommit=asked.overcommit or of_job.overcommit
    )
    if spec.distribution == "arbitrary":
        if not listed or (asked.tasks or 0) > len(listed):
            raise RequestError(
                ErrorCode.INVALID_NODE_COUNT, "the arbitrary layout needs a node for each task"
            )
        nodes = tuple(dict.fromkeys(listed[: asked.tasks]))
        tasks = asked.tasks or len(listed)
        return replace(asked, tasks=tasks, required_nodes=nodes, min_nodes=len(nodes), max_nodes=None)
    if not (asked.tasks or asked.tasks_per_node):
        whole_job = asked.min_nodes in (None, len(job.allocation))
        asked = replace(
            asked, tasks=of_job.tasks if whole_job else None, tasks_per_node=of_job.tasks_per_node
        )
    if not asked.min_nodes:
        asked = replace(asked, min_nodes=1, max_nodes=len(job.allocation))
    check_counts(asked)
    return asked


def _candidates(job: Job, spec: StepSpec, asked: Resources) -> list[Share]:
    excluded = set(asked.excluded_nodes)
    shares = [share for share in job.allocation[spec.relative or 0 :] if share.node not in excluded]
    if missing := set(asked.required_nodes).difference(share.node for share in shares):
        raise RequestError(ErrorCode.CONFIGURATION_UNAVAILABLE, f"job {job.id} does not have {min(missing)}")
    if (least := asked.min_nodes or 1) > len(shares):
        raise RequestError(
            ErrorCode.INVALID_NODE_COUNT, f"Only allocated {len(shares)} nodes asked for {least}"
        )
    return shares


def _less(job: Job, shares: list[Share], rivals: list[Step], spec: StepSpec, asked: Resources) -> list[Share]:
    cpus: dict[str, set[int]] = {}
    gpus: dict[str, set[int]] = {}
    amounts: dict[str, Counter[str]] = {}
    for step in rivals:
        busy = set(step.busy_nodes)
        holds_gpus = _asks_for_gpus(step.spec.resources) or job.spec.resources.gpus_per_task
        for part in step.shares:
            if part.node in busy:
                cpus.setdefault(part.node, set()).update(part.cpus)
                if holds_gpus and _asks_for_gpus(asked):
                    gpus.setdefault(part.node, set()).update(part.gpus)
                if step.spec.resources.gres and spec.resources.gres:
                    amounts.setdefault(part.node, Counter()).update(dict(part.gres))
    free = []
    for share in [share for share in shares if spec.exact or share.node not in cpus]:
        taken = gpus.get(share.node, ())
        free.append(
            replace(
                share,
                cpus=tuple(cpu for cpu in share.cpus if cpu not in cpus.get(share.node, ())),
                gpus=tuple(gpu for gpu in share.gpus if gpu not in taken),
                gres=tuple(
                    (key, count - amounts.get(share.node, {key: 0})[key]) for key, count in share.gres
                ),
                gpu_types=tuple(kind for gpu, kind in _types(share).items() if gpu not in taken),
            )
        )
    return free


def _types(share: Share) -> dict[int, str]:
    return dict(zip(share.gpus, share.gpu_types, strict=False))


def _gpu_room(share: Share, asked: Resources) -> int:
    return len(gres.usable_gpus(share.gpus, _types(share), asked.gpu_type))


def _has_gres(share: Share, asked: Resources) -> bool:
    gpus = gres.pick_gpus(share.gpus, _types(share), asked, asked.gpus_per_node or int(asked.wants_gpus))
    return gpus is not None and gres.pick_counted(dict(share.gres), asked.gres) is not None


def _room(share: Share, asked: Resources) -> int:
    each = asked.cpus_per_task or 1
    if (asked.memory_per_node or 0) > share.memory:
        return 0
    if (asked.wants_gpus or asked.gres) and not _has_gres(share, asked):
        return 0
    cpus = (
        min(len(share.cpus), share.memory // asked.memory_per_cpu)
        if asked.memory_per_cpu
        else len(share.cpus)
    )
    tasks = MAX_TASKS_PER_NODE if asked.overcommit and cpus else min(cpus // each, MAX_TASKS_PER_NODE)
    if asked.gpus_per_task:
        tasks = min(tasks, _gpu_room(share, asked) // asked.gpus_per_task)
    if asked.tasks_per_node and not asked.tasks and tasks < asked.tasks_per_node:
        return 0
    return min(tasks, asked.tasks_per_node or tasks)


def _fit(spec: StepSpec, asked: Resources, free: list[Share]) -> tuple[StepShare, ...] | None:
    rooms = {share.node: room for share in free if (room := _room(share, asked))}
    least, wanted, _ = node_range(asked, len(free))
    if len(rooms) < least or not all(name in rooms for name in asked.required_nodes):
        return None
    required = set(asked.required_nodes)
    names = sorted(rooms, key=lambda name: name not in required)[:wanted]
    tasks = asked.tasks or len(names) * (asked.tasks_per_node or 1)
    if asked.cpus_per_task and not (asked.tasks or asked.tasks_per_node or asked.overcommit):
        tasks = sum(rooms[name] for name in names)  # as many as fit
    if sum(rooms[name] for name in names) < tasks:
        names = sorted(rooms, key=lambda name: (name not in required, -rooms[name]))[:wanted]
    gpus = {share.node: _gpu_room(share, asked) for share in free} if asked.gpus else {}
    if asked.gpus and sum(gpus[name] for name in names) < asked.gpus:
        names = sorted(rooms, key=lambda name: (name not in required, -gpus[name], -rooms[name]))[:wanted]
        if sum(gpus[name] for name in names) < asked.gpus:
            return None
    chosen = set(names)
    shares = [share for share in free if share.node in chosen]
    if sum(rooms[name] for name in names) < tasks or tasks > MAX_TASKS:
        return None
    if len({len(share.gpus) for share in shares}) > 1 and tasks == sum(share.tasks for share in shares):
        # The job's tasks were placed by where its GPUs are.
        by_gpus = {share.node: share.tasks for share in shares}
        rooms = by_gpus if all(count <= rooms[name] for name, count in by_gpus.items()) else rooms
    ranks = _ranks(
        spec, tasks, len(shares) if required else least, {share.node: rooms[share.node] for share in shares}
    )
    used = [(share, held) for share, held in zip(shares, ranks, strict=True) if held]
    portions = deal(asked.gpus, [gpus[share.node] for share, _ in used]) if asked.gpus else [0] * len(used)
    parts = [_part(spec, asked, *pair, portion) for pair, portion in zip(used, portions, strict=True)]
    return tuple(parts) if all(len(part.ranks) <= rooms[part.node] for part in parts) else None


def _ranks(spec: StepSpec, tasks: int, least: int, rooms: dict[str, int]) -> list[list[int]]:
    if spec.distribution == "arbitrary":
        by_node: dict[str, list[int]] = {name: [] for name in rooms}
        for rank, name in enumerate(spec.resources.required_nodes[:tasks]):
            by_node[name].append(rank)
        return list(by_node.values())
    dealt = spread(tasks, list(rooms.values()), spec.plane_size if spec.distribution == "plane" else 1)
    if spec.distribution in ("cyclic", "plane"):
        return dealt
    counts = _packed(tasks, least, list(rooms.values())) if spec.pack else map(len, dealt)
    return [list(range(*bounds)) for bounds in pairwise(accumulate(counts, initial=0))]


def _packed(tasks: int, least: int, rooms: list[int]) -> Iterator[int]:
    """Each node is filled in turn, but leaves a task for each other that the step must have."""
    for used, room in enumerate(rooms, 1):
        yield (count := min(room, tasks - max(least - used, 0)))
        tasks -= count


def _part(spec: StepSpec, asked: Resources, share: Share, ranks: list[int], portion: int) -> StepShare:
    gpus, types = share.gpus, share.gpu_types
    if _asks_for_gpus(asked):
        count = max(asked.gpus_per_node or 0, (asked.gpus_per_task or 0) * len(ranks), portion)
        gpus = gres.pick_gpus(gpus, _types(share), asked, count) or ()
        types = tuple(kind for gpu, kind in _types(share).items() if gpu in gpus)
    wanted = max(len(ranks) * (asked.cpus_per_task or 1), len(gpus) * (asked.cpus_per_gpu or 0))
    cpus = share.cpus[:wanted] if spec.exact else share.cpus
    memory = asked.memory_per_node or (asked.memory_per_cpu or 0) * len(cpus)
    memory = min(memory or (asked.memory_per_gpu or 0) * len(gpus) or share.memory, share.memory)
    amounts = gres.pick_counted(dict(share.gres), asked.gres) or () if asked.gres else share.gres
    return StepShare(share.node, tuple(ranks), cpus, memory, gpus, amounts, types)


def _why_not(asked: Resources, shares: list[Share]) -> RequestError:
    plain = StepSpec("")
    if _fit(plain, replace(asked, memory_per_node=None, memory_per_cpu=None), shares):
        return RequestError(ErrorCode.MEMORY_UNAVAILABLE, "the step needs more memory than its job has")
    if _fit(plain, replace(asked, gpus_per_node=None, gpus_per_task=None, gpus=None, gres=()), shares):
        what = "generic resources" if asked.gres else f"{asked.gpu_type} GPUs".lstrip()
        return RequestError(ErrorCode.INVALID_GRES, f"the step needs more {what} than its job has")
    return RequestError(ErrorCode.CPUS_UNAVAILABLE, "the step needs more CPUs than its job has")
