"""Who may use a partition, and with how few nodes and how much memory.

As in Slurm, a job is refused for its user's groups, and otherwise waits for the settings or itself to change.
"""

from functools import lru_cache

from msgspec.structs import replace

from batchyard.dispatcher.core.ledger.book import Bucket
from batchyard.dispatcher.core.state import State
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import Reason
from batchyard.model.manifest import Partition
from batchyard.model.process import Identity
from batchyard.model.resources import Resources, Totals
from batchyard.model.units import parse_quantity

_mebibytes = lru_cache(maxsize=256)(parse_quantity)

Finding = tuple[Reason, str]
"""Why a job waits, and a clause that says so."""


def _admits(state: State, owner: Identity, partition: Partition) -> bool:
    if owner.uid in state.administrators:
        return True
    if partition.root_only or (partition.deny_groups and owner.is_in(partition.deny_groups)):
        return False
    return not partition.allow_groups or owner.is_in(partition.allow_groups)


def check_user(state: State, owner: Identity, partitions: list[Partition]) -> None:
    if not any(_admits(state, owner, partition) for partition in partitions):
        first = partitions[0]
        if first.root_only:
            raise RequestError(ErrorCode.ACCESS_DENIED, f"partition {first.name} is for administrators")
        raise RequestError(
            ErrorCode.GROUP_NOT_ALLOWED, f"partition {first.name} is closed to {owner.user}'s groups"
        )


def _among(names: set[str], listed: tuple[str, ...]) -> bool:
    return not names.isdisjoint(map(str.lower, listed))


def _too_much_memory(state: State, partition: Partition, asked: Resources, least: Totals) -> str:
    if partition.max_memory_per_node:
        most = _mebibytes(partition.max_memory_per_node)
        if least.memory > most * least.nodes:
            return f"partition {partition.name} allows a job at most {most} MiB on a node"
    if partition.max_memory_per_cpu:
        most = _mebibytes(partition.max_memory_per_cpu)
        cpus = state.largest[partition.name][0] * least.nodes if asked.exclusive else least.cpus
        if (asked.memory_per_cpu or 0) > most or least.memory > most * cpus:
            return f"partition {partition.name} allows a job at most {most} MiB for each CPU"
    return ""


def with_cpus_for_memory(partition: Partition, asked: Resources, least: Totals) -> Resources:
    """Memory beyond `maxMemoryPerCpu` brings the CPUs that it belongs to."""
    if not partition.max_memory_per_cpu:
        return asked
    most = _mebibytes(partition.max_memory_per_cpu)
    if asked.memory_per_cpu and asked.memory_per_cpu > most:
        times = -(-asked.memory_per_cpu // most)
        each = -(-asked.memory_per_cpu // times)
        return replace(asked, memory_per_cpu=each, cpus_per_task=(asked.cpus_per_task or 1) * times)
    if not asked.memory_per_cpu and not asked.exclusive and least.memory > most * least.cpus:
        return replace(asked, min_cpus_per_node=-(-least.memory // (most * least.nodes)))
    return asked


def obstacle(
    state: State, owner: Identity, bucket: Bucket, asked: Resources, least: Totals
) -> Finding | None:
    partition = bucket.terms.partition
    if partition is None:
        return None
    name, line = partition.name, bucket.terms.line
    if not _admits(state, owner, partition):
        return Reason.PARTITION_CONFIG, f"partition {name} is closed to user {owner.user}"
    if partition.allow_accounts or partition.deny_accounts:
        accounts = {row.account for row in line}
        allowed = not partition.allow_accounts or (line[0].id and _among(accounts, partition.allow_accounts))
        if not allowed or _among({*accounts, bucket.key[1].lower()}, partition.deny_accounts):
            who = f"account {line[0].account}" if line[0].id else f"user {owner.user}, who is in no account"
            return Reason.ACCOUNT_NOT_ALLOWED, f"partition {name} is closed to {who}"
    if partition.allow_qos or partition.deny_qos:
        qos = {bucket.qos.name}
        if _among(qos, partition.deny_qos) or (partition.allow_qos and not _among(qos, partition.allow_qos)):
            return Reason.QOS_NOT_ALLOWED, f"partition {name} is closed to QOS {bucket.qos.name}"
    if bucket.bounds.get("min_nodes", partition.min_nodes) > max(least.nodes, asked.max_nodes or 0):
        return (
            Reason.PARTITION_NODE_LIMIT,
            f"partition {name} is for jobs of {partition.min_nodes} nodes or more",
        )
    problem = _too_much_memory(state, partition, asked, least)
    return (Reason.MEMORY_LIMIT, problem) if problem else None


def with_least_nodes(partition: Partition, asked: Resources, least: Totals) -> Resources:
    """A job that leaves the number of its nodes open gets as many as its partition requires."""
    most = asked.max_nodes or asked.min_nodes or asked.tasks or 1
    if least.nodes < partition.min_nodes <= most:
        return replace(asked, min_nodes=partition.min_nodes, max_nodes=asked.max_nodes)
    return asked
