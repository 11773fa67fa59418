"""Resources under the names that limits and usage know them by, and what they are billed at.

The names are in lower case, whatever the manifest calls a resource.
"""

from collections.abc import Mapping

from batchyard.model import licenses
from batchyard.model.manifest import ClusterSpec, NodeSet
from batchyard.model.node import Node
from batchyard.model.policy import unit_weights
from batchyard.model.qos import Tres
from batchyard.model.resources import Totals, counted


def amounts(totals: Totals) -> Tres:
    """All but `billing`."""
    found = {"cpu": totals.cpus, "mem": totals.memory, "node": totals.nodes}
    if totals.gpus:
        found["gres/gpu"] = totals.gpus
    for key, count in totals.gres:
        name = f"gres/{key.lower()}"
        found[name] = found.get(name, 0) + count
    return found | licenses.as_tres(totals.licenses) if totals.licenses else found


def text(counts: Tres) -> str:
    """As accounting stores them."""
    return ",".join(f"{name}={count}" for name, count in sorted(counts.items()) if count)


def bill(held: Tres, weights: Mapping[str, float], largest: bool) -> float:
    if not weights:
        return held["cpu"]
    costs = {name: weight * held.get(name, 0) for name, weight in weights.items()}
    if not largest:
        return round(sum(costs.values()), 6)
    licensed = sum(costs.pop(name) for name in weights if name.startswith(licenses.TRES))
    return round(licensed + max(costs.values(), default=0), 6)


def of_node(node: Node | NodeSet) -> Tres:
    memory = node.memory if isinstance(node, Node) else node.memory_mib
    return amounts(Totals(1, node.cpus, memory, node.gpus, counted(node.gres.items(), node.gpu_types)))


def of_node_set(node_set: NodeSet) -> Tres:
    count = len(node_set.node_names)
    return {name: count * amount for name, amount in of_node(node_set).items()}


def node_billing(spec: ClusterSpec, node_set: NodeSet) -> int:
    """What a whole node costs in the dearest of its partitions that have weights. 0 if none has."""
    costs = (
        bill(of_node(node_set), unit_weights(partition.billing_weights), spec.priority.bill_largest)
        for partition in spec.partitions
        if partition.billing_weights and node_set.name in partition.node_sets
    )
    return int(max(costs, default=0))


def declared(spec: ClusterSpec) -> list[str]:
    """The generic resources and the licences."""
    gres = sorted({name for each in spec.node_sets for name in of_node(each) if "/" in name})
    return [*gres, *licenses.as_tres(spec.licenses.items())]
