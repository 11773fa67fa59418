"""Turns the labels of the hosts that a cluster's pods run on into the switches of its manifest."""

from collections.abc import Iterable, Mapping
from itertools import count

from msgspec.structs import replace

from batchyard.model import hostlist
from batchyard.model.manifest import BatchCluster
from batchyard.model.topology import NetworkSwitch
from batchyard_operator.api import Object

_ROOT = "cluster"
_UNKNOWN = "unknown"
Place = tuple[str, ...]
"""The values of the labels, topmost first."""


class Switches:
    def __init__(self, host_labels: Mapping[str, Mapping[str, str]]) -> None:
        self._host_labels = host_labels
        self._last_labels: dict[str, Mapping[str, str]] = {}
        """A node keeps its place while it has no pod, so that sleeping changes nothing."""
        self._places: dict[str, Place] = {}
        self._switches: tuple[NetworkSwitch, ...] = ()

    def fill_in(
        self, manifest: BatchCluster, nodes: Iterable[str], pods: Mapping[str, Object]
    ) -> BatchCluster:
        topology = manifest.spec.topology
        if not topology.node_labels:
            return manifest
        for node, pod in pods.items():
            if (host := pod["spec"].get("nodeName")) in self._host_labels:
                self._last_labels[node] = self._host_labels[host]
        places = {
            node: tuple(
                self._last_labels.get(node, {}).get(label) or _UNKNOWN for label in topology.node_labels
            )
            for node in nodes
        }
        if places != self._places:
            self._places, self._switches = places, _switches(places)
        filled = replace(topology, plugin=topology.plugin_name, switches=self._switches, node_labels=())
        return replace(manifest, spec=replace(manifest.spec, topology=filled))


def _switches(places: Mapping[str, Place]) -> tuple[NetworkSwitch, ...]:
    """All lie under one root, since any pod can reach any other."""
    leaves: dict[Place, list[str]] = {}
    for node, place in places.items():
        leaves.setdefault(place, []).append(node)
    names: dict[Place, str] = {(): _ROOT}
    below: dict[Place, list[str]] = {}
    taken = {_ROOT}
    for place in sorted({leaf[:length] for leaf in leaves for length in range(1, len(leaf) + 1)}):
        # Two zones may each have a rack1.
        choices = (f"{place[-1][:56]}-{number}" if number > 1 else place[-1] for number in count(1))
        names[place] = name = next(name for name in choices if name not in taken)
        taken.add(name)
        below.setdefault(place[:-1], []).append(name)
    return tuple(
        NetworkSwitch(name, hostlist.compress(leaves.get(place, ())), ",".join(below.get(place, ())))
        for place, name in names.items()
    )
