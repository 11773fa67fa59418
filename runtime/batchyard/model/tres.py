"""Resources under the names that limits and usage know them by, and what they are billed at."""

from collections.abc import Mapping

from batchyard.model.manifest import NodeSet
from batchyard.model.qos import Tres
from batchyard.model.resources import Totals, counted


def amounts(totals: Totals) -> Tres:
    """All but `billing`."""
    found = {"cpu": totals.cpus, "mem": totals.memory, "node": totals.nodes}
    if totals.gpus:
        found["gres/gpu"] = totals.gpus
    for key, count in totals.gres:
        found[f"gres/{key}"] = count
    return found


def bill(held: Tres, weights: Mapping[str, float], largest: bool) -> float:
    if not weights:
        return held["cpu"]
    costs = [weight * held.get(name, 0) for name, weight in weights.items()]
    return round(max(costs) if largest else sum(costs), 6)


def of_node_set(node_set: NodeSet) -> Tres:
    count = len(node_set.node_names)
    one = Totals(
        1,
        node_set.cpus,
        node_set.memory_mib,
        node_set.gpus,
        counted(node_set.gres.items(), node_set.gpu_types),
    )
    return {name: count * amount for name, amount in amounts(one).items()}
