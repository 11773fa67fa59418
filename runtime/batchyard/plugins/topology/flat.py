"""Every node is as near as any other."""

from collections.abc import Iterator, Sequence

from batchyard.model.topology import SwitchView, Topology
from batchyard.plugins.topology.interface import Wish


class Flat:
    def __init__(self, settings: Topology, nodes: Sequence[str]) -> None:
        self._all = (1 << len(nodes)) - 1

    def islands(self) -> Sequence[int]:
        return (self._all,)

    def regions(self, nodes: int, wish: Wish) -> Iterator[int]:
        yield nodes

    def path(self, node: str) -> str:
        return ""

    def switches(self) -> Sequence[SwitchView]:
        return ()
