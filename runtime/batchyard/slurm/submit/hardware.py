"""Works out GPUs, other generic resources and the choice of nodes from their options."""

from msgspec.structs import replace

from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.gres import is_gpu
from batchyard.model.limits import MAX_NUMBER
from batchyard.model.resources import Resources
from batchyard.slurm.submit.settings import Settings

GPU_OPTIONS = (
    "gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task", "gres", "cpus-per-gpu", "mem-per-gpu",
    "ntasks-per-gpu",
)  # fmt: skip
NODE_OPTIONS = (
    "constraint", "prefer", "tmp", "contiguous", "spread-job", "use-min-nodes", "switches",
    "sockets-per-node", "cores-per-socket", "extra-node-info",
)  # fmt: skip


def _invalid(problem: str) -> RequestError:
    return RequestError(ErrorCode.INVALID_GRES, problem)


def with_node_choice(settings: Settings, resources: Resources, *, in_job: bool) -> Resources:
    """Of these, only features mean anything to a step."""
    resources = replace(resources, constraint=settings.get("constraint", "").strip())
    if in_job:
        return resources
    sockets, cores = settings.get("extra-node-info", (None, None))
    switches, wait = settings.get("switches", (None, None))
    return replace(
        resources,
        prefer=settings.get("prefer", "").strip(),
        tmp_disk=settings.get("tmp", 0),
        contiguous="contiguous" in settings,
        spread="spread-job" in settings,
        fewest_nodes="use-min-nodes" in settings,
        switches=switches,
        switch_wait=wait,
        sockets_per_node=settings.get("sockets-per-node", sockets),
        cores_per_socket=settings.get("cores-per-socket", cores),
    )


def _per_node(settings: Settings) -> dict[str, int]:
    """Of the options that give a node's GPUs, the last holds."""
    amounts: dict[str, int] = {}
    for option in [name for name in settings if name in ("gres", "gpus-per-node", "gpus-per-socket")]:
        given = settings[option]
        if given and option == "gpus-per-socket":
            if not (sockets := settings.get("sockets-per-node") or settings.get("extra-node-info", [0])[0]):
                raise _invalid("--gpus-per-socket option requires --sockets-per-node specification")
            given = {key: count * sockets for key, count in given.items()}
        if any(map(is_gpu, given)):
            amounts = {key: count for key, count in amounts.items() if not is_gpu(key)}
        amounts |= given
    return amounts


def with_gres(settings: Settings, resources: Resources, *, in_job: bool) -> Resources:
    """Leaves `gpus` set only where no count for each node or task settles it. Raises RequestError."""
    resources = resources.with_gres(_per_node(settings))
    totals, for_tasks = settings.get("gpus", {}), settings.get("gpus-per-task", {})
    types = {key[4:] for key in (*totals, *for_tasks)} | {resources.gpu_type}
    if (totals or for_tasks) and (
        len(types - {""}) > 1
        or len(totals) > 1
        or len(for_tasks) > 1
        or any(is_gpu(k) for k, _ in resources.gres)
    ):
        raise _invalid("GPUs of several types are asked for with --gres or --gpus-per-node alone")
    resources = replace(resources, gpu_type=max(types), gpus_per_task=sum(for_tasks.values()) or None)
    total, tasks_per_gpu = sum(totals.values()), settings.get("ntasks-per-gpu")
    if (totals and not total) or (for_tasks and not (total or resources.wants_gpus)):
        resources = replace(resources, gpus_per_node=0, gpu_type="")
    elif total:
        resources = _with_total(resources, total)
    elif tasks_per_gpu and resources.tasks and resources.gpus_per_node is None:
        gpus = _divide(resources.tasks, tasks_per_gpu, "--ntasks", "--ntasks-per-gpu")
        resources = replace(resources, gpus=gpus)
    elif resources.gpus_per_task and not (in_job or resources.tasks or resources.tasks_per_node):
        # So that SLURM_NTASKS is set, as Slurm sets it.
        resources = replace(resources, tasks=None if resources.max_nodes else resources.min_nodes)
    cpus, memory = settings.get("cpus-per-gpu"), settings.get("mem-per-gpu")
    if not resources.wants_gpus:
        # A step that counts no GPUs has the job's, with the CPUs and memory that go with them.
        if (tasks_per_gpu or cpus or memory) and not in_job:
            raise _invalid("an amount per GPU needs --gpus, --gres or the like")
        return replace(resources, gpu_type="")
    resources = replace(resources, cpus_per_gpu=cpus, memory_per_gpu=memory or None)
    if memory == 0:
        resources = replace(resources, memory_per_node=0)
    if (resources.gpus_per_node or 0) * (tasks_per_gpu or 1) > MAX_NUMBER:
        raise _invalid("it asks for too many GPUs or tasks")
    return _with_tasks(resources, tasks_per_gpu) if tasks_per_gpu else resources


def _divide(amount: int, each: int, whole: str, part: str) -> int:
    if amount % each:
        raise _invalid(f"{whole} is not a multiple of {part}")
    return amount // each


def _with_total(resources: Resources, total: int) -> Resources:
    if resources.gpus_per_task:
        tasks = _divide(total, resources.gpus_per_task, "--gpus", "--gpus-per-task")
        if resources.tasks not in (None, tasks):
            raise _invalid("--gpus is not --ntasks times --gpus-per-task")
        return replace(resources, tasks=tasks)
    if resources.gpus_per_node:
        nodes = _divide(total, resources.gpus_per_node, "--gpus", "--gpus-per-node")
        least = resources.min_nodes or nodes
        if not least <= nodes <= (resources.max_nodes or least):
            raise _invalid("--gpus is not --nodes times --gpus-per-node")
        return replace(resources, min_nodes=nodes, max_nodes=None)
    return replace(resources, gpus=total, gpus_per_node=None)


def _with_tasks(resources: Resources, each: int) -> Resources:
    resources = replace(resources, tasks_per_gpu=each)
    if resources.gpus:
        return replace(resources, tasks=resources.tasks or resources.gpus * each, tasks_per_node=None)
    return replace(resources, tasks_per_node=each * (resources.gpus_per_node or 1))
