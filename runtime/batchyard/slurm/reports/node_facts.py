"""What sinfo, scontrol and the JSON documents all say about nodes and partitions."""

from collections.abc import Iterable
from enum import IntEnum

from batchyard.model import hostlist
from batchyard.model.manifest import Partition
from batchyard.model.node import Node
from batchyard.model.resources import Totals
from batchyard.slurm.reports import values
from batchyard.transport.requests import Cluster

NODE_TRES = "cpu mem billing gres/gpu"
ALLOCATED_TRES = "cpu mem gres/gpu"


class Base(IntEnum):
    """Slurm's numbers, by which sinfo sorts."""

    UNKNOWN = 0
    DOWN = 1
    IDLE = 2
    ALLOCATED = 3
    MIXED = 5


def base(node: Node) -> Base:
    if node.down or node.lost:
        return Base.DOWN if node.down or node.incarnation else Base.UNKNOWN
    if not node.allocated_cpus:
        return Base.IDLE
    return Base.MIXED if node.allocated_cpus < node.cpus else Base.ALLOCATED


def drains(node: Node) -> bool:
    return node.drain or node.retired


def is_busy(node: Node) -> bool:
    return node.completing or base(node) >= Base.ALLOCATED


def flags(node: Node) -> list[str]:
    states = {"COMPLETING": node.completing, "DRAIN": drains(node), "NOT_RESPONDING": not node.responding}
    return [name for name, holds in states.items() if holds]


def gres(node: Node) -> str:
    return f"gpu:{node.gpus}" if node.gpus else ""


def gpus_in_use(gpus: tuple[int, ...]) -> str:
    return f"gpu:{len(gpus)}(IDX:{values.ranges(gpus)})"


def gres_used(node: Node) -> str:
    return f"gpu:{len(node.allocated_gpus)}" if node.gpus else ""


def address(node: Node) -> str:
    return node.address.host if node.address else node.name


def port(node: Node) -> int:
    return node.address.port if node.address else 0


def capacity(nodes: list[Node]) -> Totals:
    return Totals(
        len(nodes), sum(n.cpus for n in nodes), sum(n.memory for n in nodes), sum(n.gpus for n in nodes)
    )


def allocated(node: Node) -> Totals:
    return Totals(0, node.allocated_cpus, node.allocated_memory, len(node.allocated_gpus))


def in_order(nodes: Iterable[Node]) -> list[Node]:
    return sorted(nodes, key=lambda node: hostlist.sort_key(node.name))


def members(cluster: Cluster, partition: Partition) -> list[Node]:
    return in_order(node for node in cluster.nodes if partition.name in node.partitions)


def names(nodes: Iterable[Node]) -> str:
    return values.hosts([node.name for node in nodes])
