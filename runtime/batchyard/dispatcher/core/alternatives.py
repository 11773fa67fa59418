"""A job that names several partitions gets the defaults of the one that it starts in."""

from msgspec.structs import replace

from batchyard.dispatcher.core import entitlement, hardware, time_range
from batchyard.dispatcher.core.state import State
from batchyard.model.job import Alternative, JobSpec
from batchyard.model.process import Identity


def drawn_up(state: State, owner: Identity, given: JobSpec, spec: JobSpec) -> JobSpec:
    """`spec` is what has been made of `given` for the first partition."""
    if not spec.partitions and not spec.alternatives:
        return spec
    specs = (_in(state, owner, given, spec, name) for name in spec.partitions)
    return replace(
        spec, alternatives=tuple(Alternative(s.partition, s.resources, s.time_limit) for s in specs)
    )


def _in(state: State, owner: Identity, given: JobSpec, spec: JobSpec, name: str) -> JobSpec:
    if name == spec.partition:
        return spec
    first, partition, checked = state.partitions[spec.partition], state.partitions[name], spec.resources
    asked = replace(given.resources, needs_images=checked.needs_images, required_nodes=checked.required_nodes)
    # As in Slurm, the first one's default time goes with the job.
    timing = (
        first if first.default_time is not None and partition.allows(first.default_minutes) else partition
    )
    spec = replace(
        spec,
        partition=name,
        resources=hardware.with_defaults(state, partition, asked),
        time_limit=time_range.wanted(given, timing),
    )
    return entitlement.admit(state, owner, spec, timed=given.time_limit is not None)


def updated(old: JobSpec, new: JobSpec) -> JobSpec:
    """What an update changes holds in every partition."""
    if not old.alternatives or new.partitions != old.partitions:
        return replace(new, alternatives=())
    fields = ("resources", "time_limit")
    changed = {name: getattr(new, name) for name in fields if getattr(new, name) != getattr(old, name)}
    alternatives = tuple(replace(each, **changed) for each in old.alternatives)
    return replace(new, partition=old.partition, alternatives=alternatives).in_partition(new.partition)
