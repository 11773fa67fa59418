"""What stays the same about the nodes until the next manifest, as bit masks."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from batchyard.model.node import Node
from batchyard.model.resources import Resources
from batchyard.model.topology import Topology
from batchyard.plugins.topology.flat import Flat
from batchyard.plugins.topology.interface import TopologyPlugin


class Catalog:
    def __init__(self, nodes: Sequence[Node], topology: TopologyPlugin | None) -> None:
        self.topology = topology or Flat(Topology(), [node.name for node in nodes])
        self.is_flat = isinstance(self.topology, Flat)
        alike: dict[object, tuple[Node, int]] = {}
        for index, node in enumerate(nodes):
            sizes = (node.cpus, node.memory, node.gpus, node.sockets, node.tmp_disk, node.weight)
            key = (sizes, node.gpu_types, node.features, *node.gres.items())
            alike[key] = node, alike.get(key, (node, 0))[1] | 1 << index
        self.kinds = list(alike.values())
        """One node of each kind of hardware, and all that are like it."""
        features: dict[str, int] = defaultdict(int)
        weights: dict[int, int] = defaultdict(int)
        self.resources: set[str] = set()
        """Every name and `name:type` that --gres may ask for."""
        for node, mask in self.kinds:
            weights[node.weight] |= mask
            for feature in node.features:
                features[feature] |= mask
            keys = [*node.gres, *(f"gpu:{kind}" for kind in node.gpu_types), *["gpu"][: node.gpus]]
            self.resources.update(keys, (key.partition(":")[0] for key in keys))
        self.features = dict(features)
        self.tiers = [mask for _, mask in sorted(weights.items())]
        """The nodes of each weight, lightest first."""
        self.shapes: dict[Resources, Any] = {}
        """Placement's notes on the requests that it has seen."""
        self.columns: Any = None
        """The planner's view of the same, once it has run."""

    def having(self, feature: str) -> int:
        return self.features.get(feature, 0)
