"""Whether a partition takes jobs and starts them.

What `scontrol update` sets outlives restarts, until the manifest's own `state` is changed.
"""

from msgspec.structs import replace

from batchyard.dispatcher.core.access import require_administrator
from batchyard.dispatcher.core.events import Asked
from batchyard.dispatcher.core.state import State
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import JobSpec, Reason
from batchyard.model.manifest import Partition
from batchyard.store.records import PartitionOverride
from batchyard.transport.requests import Done, SetPartition

_REASONS = {"DOWN": Reason.PARTITION_DOWN, "INACTIVE": Reason.PARTITION_INACTIVE}


def obstacle(partition: Partition) -> Reason | None:
    return _REASONS.get(partition.state)


def admit(state: State, spec: JobSpec) -> JobSpec:
    """Without those of its partitions that take no new job."""
    names = (spec.partition or state.manifest.spec.default_partition or "").split(",")
    closed = [
        each for each in map(state.partitions.get, names) if each and each.state in ("DRAIN", "INACTIVE")
    ]
    if not closed:
        return spec
    if taking := [name for name in names if name and state.partitions.get(name) not in closed]:
        return replace(spec, partition=",".join(taking))
    detail = f"partition {closed[0].name} takes no new job: its state is {closed[0].state}"
    raise RequestError(ErrorCode.PARTITION_UNAVAILABLE, detail)


def apply_overrides(state: State) -> None:
    """To partitions fresh from the manifest."""
    for name, override in list(state.partition_overrides.items()):
        partition = state.partitions.get(name)
        if partition and partition.state == override.declared:
            state.partitions[name] = replace(partition, state=override.state)
        else:
            del state.partition_overrides[name]
            state.changes.partition_overrides[name] = None


def set_state(state: State, call: Asked, request: SetPartition) -> Done:
    require_administrator(state, call, "change a partition's state")
    name = request.name
    if name not in state.partitions:
        raise RequestError(ErrorCode.INVALID_PARTITION, f"invalid partition specified: {name}")
    declared = next(each.state for each in state.manifest.spec.partitions if each.name == name)
    override = PartitionOverride(request.state, declared)
    state.partition_overrides[name] = state.changes.partition_overrides[name] = override
    before, state.partitions[name] = (
        state.partitions[name],
        replace(state.partitions[name], state=request.state),
    )
    if obstacle(before) is not obstacle(state.partitions[name]):
        state.to_review.update(dict.fromkeys(id for id, job in state.queue.items() if name in job.partitions))
    return Done()
