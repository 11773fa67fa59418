"""Whether a partition could ever run a request.

As in Slurm, what no node could satisfy is refused, while a job that only needs more nodes or time than its
partition has is accepted, and waits for an administrator to change that. So does one submitted held.
"""

from msgspec.structs import replace

from batchyard.dispatcher.core import hardware, images
from batchyard.dispatcher.core.state import State
from batchyard.model import licenses
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import JobSpec, Reason
from batchyard.model.limits import MAX_HOSTS, MAX_NUMBER, MAX_TASKS, MAX_TASKS_PER_NODE
from batchyard.model.manifest import Partition
from batchyard.model.resources import Resources, Totals, minimum
from batchyard.plugins.sched.placement import eligible, place

_MAX_REMEMBERED = 10_000
_MAX_TOTAL = 2**62


def requested(state: State, spec: JobSpec) -> Totals:
    """The least that it could be given on its partition's largest nodes."""
    least, (cpus, memory) = minimum(spec.resources), state.largest[spec.partition]
    if spec.licenses:
        least = replace(least, licenses=tuple(sorted(licenses.parse(spec.licenses).items())))
    nodes = max(least.nodes, -(-least.cpus // cpus))
    per_node = spec.resources.memory_per_node
    if per_node is None or spec.resources.memory_per_cpu:
        return least if nodes == least.nodes else replace(least, nodes=nodes)
    return replace(least, nodes=nodes, memory=nodes * (per_node or memory))


def _fits(state: State, partition: str, asked: Resources) -> bool:
    if (partition, asked) not in state.fits:
        if len(state.fits) > _MAX_REMEMBERED:
            state.fits.clear()
        nodes = state.pool.partitions.get(partition, 0)
        anywhere = replace(asked, switches=None, switch_wait=None) if asked.switches else asked
        state.fits[partition, asked] = place(state.pool, nodes, anywhere, empty=True) is not None
    return state.fits[partition, asked]


def lacks_images(state: State, partition: str, asked: Resources) -> bool:
    """Whether it would fit, but for the nodes that cannot run images."""
    return (
        asked.needs_images
        and not _fits(state, partition, asked)
        and _fits(state, partition, replace(asked, needs_images=False))
    )


def obstacle(state: State, spec: JobSpec, partition: Partition) -> Reason | None:
    if not _fits(state, partition.name, spec.resources):
        lacking = lacks_images(state, partition.name, spec.resources)
        return Reason.IMAGES_UNAVAILABLE if lacking else Reason.PARTITION_CONFIG
    if minimum(spec.resources).nodes > (partition.max_nodes or MAX_HOSTS):
        return Reason.PARTITION_NODE_LIMIT
    return None if partition.allows(spec.shortest) else Reason.PARTITION_TIME_LIMIT


def check_counts(asked: Resources) -> None:
    """For jobs and steps alike."""
    least = minimum(asked)
    most_nodes = asked.max_nodes or asked.min_nodes or MAX_HOSTS
    if least.nodes > min(most_nodes, MAX_HOSTS):
        by_tasks = max(asked.min_nodes or 1, len(asked.required_nodes)) < least.nodes
        code = ErrorCode.CONFIGURATION_UNAVAILABLE if by_tasks else ErrorCode.INVALID_NODE_COUNT
        raise RequestError(code, f"it needs {least.nodes} nodes, but may have at most {most_nodes}")
    if least.nodes > (asked.tasks or MAX_HOSTS):
        raise RequestError(ErrorCode.INVALID_NODE_COUNT, "it asks for more nodes than tasks")
    if least.nodes > (asked.gpus or MAX_HOSTS):
        raise RequestError(ErrorCode.INVALID_GRES, "--gpus must give each node at least one")
    if asked.gpus and asked.tasks_per_gpu and asked.tasks != asked.gpus * asked.tasks_per_gpu:
        raise RequestError(ErrorCode.INVALID_GRES, "--ntasks is not --gpus times --ntasks-per-gpu")
    if (asked.tasks or 0) > MAX_TASKS or (asked.tasks_per_node or 0) > MAX_TASKS_PER_NODE:
        raise RequestError(
            ErrorCode.TOO_LARGE, f"the limits are {MAX_TASKS} tasks, and {MAX_TASKS_PER_NODE} on one node"
        )
    if max(least.cpus, least.gpus) > MAX_NUMBER or any(count > _MAX_TOTAL for _, count in least.gres):
        raise RequestError(ErrorCode.CONFIGURATION_UNAVAILABLE, "no cluster is that large")
    if least.memory > _MAX_TOTAL:
        raise RequestError(ErrorCode.MEMORY_UNAVAILABLE, "no cluster has that much memory")


def check_fit(state: State, partition: Partition, asked: Resources, *, held: bool) -> None:
    for name in (*asked.required_nodes, *asked.excluded_nodes):
        if name not in state.nodes:
            raise RequestError(ErrorCode.INVALID_NODE, f"there is no node {name}")
    if asked.excluded_nodes and (both := set(asked.required_nodes).intersection(asked.excluded_nodes)):
        raise RequestError(ErrorCode.INVALID_NODE, f"{min(both)} is both required and excluded")
    if asked.constraint or asked.prefer:
        hardware.check_features(state, asked)
    check_counts(asked)
    if asked.wants_gpus or asked.gres or asked.gpu_type or asked.cpus_per_gpu or asked.memory_per_gpu:
        hardware.check_gres(state, asked)
    if lacks_images(state, partition.name, asked):
        raise RequestError(ErrorCode.CONFIGURATION_UNAVAILABLE, images.shortage(state, partition.name))
    if not held and not _fits(state, partition.name, asked):
        _explain(state, partition.name, asked)


def _explain(state: State, partition: str, asked: Resources) -> None:
    """Raises, unless a larger partition of the same nodes would do."""
    nodes = [slot.node for slot in state.pool.each(state.pool.partitions.get(partition, 0))]
    if not nodes:
        return
    one_node = replace(
        asked, min_nodes=None, max_nodes=None, tasks=None, required_nodes=(), excluded_nodes=()
    )
    if asked.gpus:
        one_node = replace(one_node, gpus=1, tasks=asked.tasks_per_gpu)
    least = minimum(one_node)
    cpus, memory = state.largest[partition]
    if least.cpus > cpus:
        raise RequestError(
            ErrorCode.CPUS_UNAVAILABLE, f"it needs {least.cpus} CPUs on a node, and the most is {cpus}"
        )
    if least.memory > memory:
        raise RequestError(
            ErrorCode.MEMORY_UNAVAILABLE, f"it needs {least.memory} MiB on a node, and the most is {memory}"
        )
    whole = minimum(asked)
    too_few = whole.nodes > len(nodes) or whole.cpus > sum(node.cpus for node in nodes)
    if not eligible(state.pool, one_node) & state.pool.partitions[partition]:
        problem = f"no node of partition {partition} has all that it asks of one"
        raise RequestError(ErrorCode.CONFIGURATION_UNAVAILABLE, problem)
    if not (too_few and _fits(state, partition, one_node)):
        raise RequestError(
            ErrorCode.CONFIGURATION_UNAVAILABLE, f"no set of nodes in partition {partition} can satisfy it"
        )
