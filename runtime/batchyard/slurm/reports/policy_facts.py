"""Priority, enforcement and partition access, in the words of slurm.conf."""

from collections.abc import Iterable

from msgspec.structs import replace

from batchyard.model import tres
from batchyard.model.manifest import ClusterSpec, Partition
from batchyard.model.policy import unit_weights
from batchyard.model.resources import Totals
from batchyard.model.units import parse_quantity
from batchyard.slurm.reports import values


def joined(names: Iterable[object]) -> str:
    return ",".join(map(str, names))


def access(partition: Partition) -> str:
    words = [f"AllowGroups={joined(partition.allow_groups) or 'ALL'}"]
    words += [f"DenyGroups={joined(partition.deny_groups)}"] * bool(partition.deny_groups)
    for name, allowed, denied in (
        ("Accounts", partition.allow_accounts, partition.deny_accounts),
        ("Qos", partition.allow_qos, partition.deny_qos),
    ):
        words += [f"Allow{name}={joined(allowed) or 'ALL'}"] * bool(allowed or not denied)
        words += [f"Deny{name}={joined(denied)}"] * bool(denied)
    return " ".join(words)


def mebibytes(amount: str | None) -> int | None:
    return parse_quantity(amount) if amount else None


def most_memory(partition: Partition) -> str:
    per_cpu, per_node = mebibytes(partition.max_memory_per_cpu), mebibytes(partition.max_memory_per_node)
    words = [f"MaxMemPerCPU={per_cpu}"] * bool(per_cpu)
    return " ".join(words + [f"MaxMemPerNode={per_node or 'UNLIMITED'}"] * bool(per_node or not per_cpu))


def billing_weights(partition: Partition) -> str:
    return joined(f"{name}={weight}" for name, weight in partition.billing_weights.items())


def billed(spec: ClusterSpec, partition: Partition, totals: Totals) -> Totals:
    """A partition's, which has all the licences."""
    weights, totals = (
        unit_weights(partition.billing_weights),
        replace(totals, licenses=tuple(spec.licenses.items())),
    )
    return replace(totals, billing=int(tres.bill(tres.amounts(totals), weights, spec.priority.bill_largest)))


def document(partition: Partition) -> dict[str, object]:
    """Its fields in --json."""
    return {
        "allowed_accounts": joined(partition.allow_accounts),
        "allowed_groups": joined(partition.allow_groups),
        "allowed_qos": joined(partition.allow_qos),
        "billing_weights": billing_weights(partition),
        "denied_accounts": joined(partition.deny_accounts),
        "denied_qos": joined(partition.deny_qos),
        "maximum_memory_per_cpu": mebibytes(partition.max_memory_per_cpu),
        "maximum_memory_per_node": mebibytes(partition.max_memory_per_node),
        "min_nodes_per_job": partition.min_nodes,
        "priority_job_factor": partition.priority_job_factor,
        "qos": partition.qos,
    }


def enforced(spec: ClusterSpec) -> str:
    switches = ("associations", "limits", "qos", "safe")
    return joined(name for name in switches if getattr(spec.enforcement, name)) or "none"


def settings(spec: ClusterSpec) -> dict[str, object]:
    priority, weights = spec.priority, spec.priority.weights
    if not priority.weighted:
        return {"PriorityType": "priority/basic"}
    return {
        "PriorityDecayHalfLife": values.duration(priority.half_life_seconds),
        "PriorityCalcPeriod": values.duration(round(priority.calc_period_seconds)),
        "PriorityFavorSmall": "Yes" if priority.favor_small else "No",
        "PriorityFlags": "MAX_TRES" * priority.bill_largest,
        "PriorityMaxAge": values.duration(priority.max_age_seconds),
        "PriorityUsageResetPeriod": priority.usage_reset_period.upper(),
        "PriorityType": "priority/multifactor",
        "PriorityWeightAge": weights.age,
        "PriorityWeightAssoc": weights.association,
        "PriorityWeightFairShare": weights.fair_share,
        "PriorityWeightJobSize": weights.job_size,
        "PriorityWeightPartition": weights.partition,
        "PriorityWeightQOS": weights.qos,
        "PriorityWeightTRES": joined(f"{name}={weight}" for name, weight in weights.tres.items()),
    }
