"""What a manifest's types cannot say of generic resources, features and switches. Each raises ValueError."""

import re
from collections import Counter
from graphlib import CycleError

from batchyard.model.constraint import FEATURE_PATTERN
from batchyard.model.gres import GRES_PATTERN, is_gpu
from batchyard.model.limits import MAX_HOSTS
from batchyard.model.manifest import NodeSet, Partition
from batchyard.model.topology import Topology
from batchyard.model.units import parse_quantity

_MAX_LINKS = 10 * MAX_HOSTS
_MAX_SWITCHES = 20_000
_MAX_LEVELS = 32


def check_node_set(node_set: NodeSet) -> None:
    if node_set.gpu_types and len(node_set.gpu_types) != node_set.gpus:
        raise ValueError("a list in gpuType must give one type for each GPU")
    for kind in set(node_set.gpu_types):
        if not re.fullmatch(GRES_PATTERN, kind):
            raise ValueError(f"the GPU type {kind!r} may have only letters, digits, `_`, `.`, `+` and `-`")
    for key in node_set.gres:
        if is_gpu(key):
            raise ValueError("GPUs go in `gpus` and `gpuType`, not in `gres`")
        if not re.fullmatch(f"{GRES_PATTERN}(:{GRES_PATTERN})?", key) or key in ("cpu", "memory", "none"):
            raise ValueError(f"{key!r} in gres is not a resource's NAME or NAME:TYPE")
    for feature in node_set.features:
        if not re.fullmatch(FEATURE_PATTERN, feature):
            raise ValueError(f"the feature {feature!r} may not be empty, or have a blank or any of &|,*!()[]")
    if (node_set.sockets or 0) > node_set.cpus:
        raise ValueError("it has more sockets than CPUs")
    parse_quantity(node_set.tmp_disk or "1Mi")


def check_partition(partition: Partition) -> None:
    if partition.default_memory_per_cpu and partition.default_memory_per_node:
        raise ValueError("give either defaultMemoryPerCpu or defaultMemoryPerNode")
    for amount in filter(None, (partition.default_memory_per_node, partition.default_memory_per_gpu)):
        parse_quantity(amount)


def check_topology(topology: Topology) -> None:
    if topology.switches and topology.node_labels:
        raise ValueError("give either switches or nodeLabels")
    if len(topology.switches) > _MAX_SWITCHES:
        raise ValueError(f"there may be at most {_MAX_SWITCHES} switches")
    names, links = {each.name for each in topology.switches}, 0
    if len(names) < len(topology.switches):
        twice = Counter(each.name for each in topology.switches).most_common(1)[0][0]
        raise ValueError(f"two switches are named {twice!r}")
    for each in topology.switches:
        if each.nodes and each.switches:
            raise ValueError(f"the switch {each.name!r} has both nodes and switches")
        below = each.switch_names
        if (links := links + len(below) + len(each.node_names)) > _MAX_LINKS:
            raise ValueError(f"the switches may name at most {_MAX_LINKS} nodes and switches in all")
        if unknown := set(below) - names:
            raise ValueError(f"there is no switch {min(unknown)!r}, which {each.name!r} names")
    levels: dict[str, int] = {}
    try:
        for each in topology.bottom_up():
            levels[each.name] = 1 + max((levels[name] for name in each.switch_names), default=0)
    except CycleError as error:
        raise ValueError(f"the switch {error.args[1][0]!r} lies beneath itself") from None
    if max(levels.values(), default=0) > _MAX_LEVELS:
        raise ValueError(f"there may be at most {_MAX_LEVELS} levels of switches")
