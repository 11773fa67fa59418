"""Checks a request's GPUs, other generic resources and features, and adds its partition's defaults."""

from msgspec.structs import replace

from batchyard.dispatcher.core.state import State
from batchyard.model import constraint
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import Job
from batchyard.model.manifest import Partition
from batchyard.model.resources import Resources
from batchyard.model.units import parse_quantity


def with_defaults(state: State, partition: Partition, asked: Resources) -> Resources:
    if asked.memory_per_node is None and asked.memory_per_cpu is None and not asked.memory_per_gpu:
        if partition.default_memory_per_gpu and asked.wants_gpus:
            asked = replace(asked, memory_per_gpu=parse_quantity(partition.default_memory_per_gpu))
        elif partition.default_memory_per_node:
            asked = replace(asked, memory_per_node=parse_quantity(partition.default_memory_per_node))
        else:
            asked = replace(asked, memory_per_cpu=state.memory_defaults[partition.name])
    if (
        partition.default_cpus_per_gpu
        and asked.wants_gpus
        and not (asked.cpus_per_task or asked.cpus_per_gpu)
    ):
        asked = replace(asked, cpus_per_gpu=partition.default_cpus_per_gpu)
    if partition.exclusive:
        asked = replace(asked, exclusive=True)
    if asked.switches:
        most = state.manifest.spec.topology.max_switch_wait
        asked = replace(
            asked, switch_wait=most if asked.switch_wait is None else min(asked.switch_wait, most)
        )
    return asked


def check_features(state: State, asked: Resources) -> None:
    _read_features(state, asked.constraint, "--constraint")
    _read_features(state, asked.prefer, "--prefer")


def _read_features(state: State, text: str, origin: str) -> constraint.Constraint:
    known = state.pool.catalog.features
    try:
        parsed = constraint.parse(text)
    except ValueError as error:
        raise RequestError(ErrorCode.INVALID_FEATURE, f"{origin}: {error}") from None
    if unknown := [feature for feature in parsed.features if feature not in known]:
        problem = f"no node has the feature {unknown[0]!r}; {_choices('features', list(known))}"
        raise RequestError(ErrorCode.INVALID_FEATURE, problem)
    return parsed


def nodes_with(state: State, text: str, origin: str) -> int:
    """The mask of those that meet a constraint which speaks of each node alone."""
    features = _read_features(state, text, origin)
    if features.counts or features.alternatives:
        raise RequestError(ErrorCode.INVALID_FEATURE, f"{origin} takes no counts or square brackets")
    return constraint.matching(features.every, state.pool.catalog.having)


def for_step(state: State, job: Job, asked: Resources) -> Resources:
    """Turns its constraint into the job's nodes to keep off."""
    allowed = nodes_with(state, asked.constraint, "a step's --constraint")
    lacking = tuple(name for name in job.nodes if not state.pool.mask([name]) & allowed)
    if len(lacking) == len(job.nodes):
        raise RequestError(
            ErrorCode.CONFIGURATION_UNAVAILABLE, f"no node of job {job.id} has {asked.constraint}"
        )
    return replace(asked, constraint="", excluded_nodes=(*asked.excluded_nodes, *lacking))


def check_gres(state: State, asked: Resources) -> None:
    known = state.pool.catalog.resources
    if not asked.wants_gpus and (asked.memory_per_gpu or asked.cpus_per_gpu):
        raise RequestError(ErrorCode.INVALID_GRES, "an amount per GPU needs --gpus, --gres or the like")
    if asked.wants_gpus and "gpu" not in known:
        raise RequestError(ErrorCode.INVALID_GRES, "the cluster has no GPUs")
    for key in [key for key, _ in asked.gres] + [f"gpu:{asked.gpu_type}"] * bool(asked.gpu_type):
        name = key.partition(":")[0]
        if name not in known:
            names = [each for each in known if ":" not in each]
            raise RequestError(
                ErrorCode.INVALID_GRES, f"no node has {name!r}; {_choices('resources', names)}"
            )
        if key not in known:
            types = [each.partition(":")[2] for each in known if each.startswith(f"{name}:")]
            problem = f"no node has {key!r}; {_choices('types', types)}"
            raise RequestError(ErrorCode.CONFIGURATION_UNAVAILABLE, problem)


def _choices(what: str, names: list[str]) -> str:
    listed = ", ".join(sorted(names)[:20]) + ", ..." * (len(names) > 20)
    return f"the {what} are {listed}" if names else f"the manifest gives no {what}"
