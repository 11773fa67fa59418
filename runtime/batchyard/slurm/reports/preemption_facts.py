"""The manifest's preemption and turns, in Slurm's words."""

from batchyard.model.manifest import ClusterSpec, Partition
from batchyard.slurm.reports import values

_TYPES = {"none": "preempt/none", "partition": "preempt/partition_prio", "qos": "preempt/qos"}


def oversubscribe(partition: Partition) -> str:
    if partition.exclusive:
        return "EXCLUSIVE"
    return f"FORCE:{partition.oversubscribe}" if partition.oversubscribe > 1 else "NO"


def mode(spec: ClusterSpec, partition: Partition | None = None) -> str:
    """The cluster's, or one partition's."""
    settings = spec.preemption
    own = partition.preempt_mode if partition and settings.by == "partition" else None
    name = "none" if settings.by == "none" else own or settings.mode
    gang = any(each.oversubscribe > 1 for each in ([partition] if partition else spec.partitions))
    return ",".join(["GANG"] * gang + [name.upper()] * (name != "none")) or "OFF"


def settings(spec: ClusterSpec) -> dict[str, str]:
    return {
        "PreemptMode": mode(spec),
        "PreemptType": _TYPES[spec.preemption.by],
        "PreemptExemptTime": values.duration(spec.preemption.exempt_seconds),
    }
