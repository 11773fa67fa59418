"""What sinfo, scontrol and the JSON documents all say about nodes and partitions."""

from collections.abc import Iterable
from enum import IntEnum

from batchyard.model import hostlist
from batchyard.model.manifest import Partition
from batchyard.model.node import Node, Power
from batchyard.model.resources import Totals, counted
from batchyard.slurm.reports import values
from batchyard.transport.requests import Cluster

NODE_TRES = "cpu mem billing gres/gpu"
ALLOCATED_TRES = "cpu mem gres/gpu"
POWER_FLAGS = {Power.ASLEEP: "POWERED_DOWN", Power.RESUMING: "POWERING_UP", Power.SUSPENDING: "POWERING_DOWN"}


class Base(IntEnum):
    """Slurm's numbers, by which sinfo sorts."""

    UNKNOWN = 0
    DOWN = 1
    IDLE = 2
    ALLOCATED = 3
    MIXED = 5


def base(node: Node) -> Base:
    if node.availability == "down":
        return Base.DOWN if node.down or node.incarnation else Base.UNKNOWN
    if not node.allocated_cpus:
        return Base.IDLE
    return Base.MIXED if node.allocated_cpus < node.cpus else Base.ALLOCATED


def drains(node: Node) -> bool:
    return node.drain or node.retired


def is_silent(node: Node) -> bool:
    """No answer is expected of a node that is not powered on."""
    return not node.responding and node.power is Power.ON


def is_busy(node: Node) -> bool:
    return node.completing or base(node) >= Base.ALLOCATED


def flags(node: Node) -> list[str]:
    states = {"COMPLETING": node.completing, "DRAIN": drains(node), "MAINTENANCE": node.maintenance}
    states |= {"RESERVED": node.reserved, "NOT_RESPONDING": is_silent(node)}
    states |= {name: node.power is power for power, name in POWER_FLAGS.items()}
    return [name for name, holds in states.items() if holds]


def features(node: Node) -> str:
    return ",".join(node.features)


def sockets(node: Node) -> int:
    """Slurm too takes each CPU for a socket unless it is told otherwise."""
    return node.sockets or node.cpus


def cores(node: Node) -> int:
    return node.cpus // node.sockets if node.sockets else 1


def address(node: Node) -> str:
    return node.address.host if node.address else node.name


def port(node: Node) -> int:
    return node.address.port if node.address else 0


def capacity(nodes: list[Node]) -> Totals:
    gres = counted((pair for n in nodes for pair in n.gres.items()), (t for n in nodes for t in n.gpu_types))
    hardware = sum(n.cpus for n in nodes), sum(n.memory for n in nodes), sum(n.gpus for n in nodes)
    return Totals(len(nodes), *hardware, gres, sum(n.billing or n.cpus for n in nodes))


def allocated(node: Node) -> Totals:
    types = (kind for gpu, kind in enumerate(node.gpu_types) if gpu in node.allocated_gpus)
    gres = counted(node.allocated_gres.items(), types)
    return Totals(0, node.allocated_cpus, node.allocated_memory, len(node.allocated_gpus), gres)


def in_order(nodes: Iterable[Node]) -> list[Node]:
    return sorted(nodes, key=lambda node: hostlist.sort_key(node.name))


def members(cluster: Cluster, partition: Partition) -> list[Node]:
    return in_order(node for node in cluster.nodes if partition.name in node.partitions)


def names(nodes: Iterable[Node]) -> str:
    return values.hosts([node.name for node in nodes])
