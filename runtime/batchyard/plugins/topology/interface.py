"""What a topology plugin provides. It does no I/O. Sets of nodes are bit masks, in the order of `nodes`."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

from batchyard.model.topology import SwitchView, Topology


class Wish(NamedTuple):
    """A job's size, in whichever of nodes, tasks and GPUs decides it."""

    units: int
    least: int
    """Fewer than `units` if the job gave a range of nodes."""
    most_on_a_node: int
    measure: Callable[[int], int]
    """The units that these nodes have free. It visits them, so rule out what you can by counting bits."""
    required: int
    most_leaves: int | None


class TopologyPlugin(Protocol):
    def __init__(self, settings: Topology, nodes: Sequence[str]) -> None:
        """Builds the model, at each start and reconfiguration."""

    def islands(self) -> Sequence[int]:
        """A job's nodes all lie in one of these."""

    def regions(self, nodes: int, wish: Wish) -> Iterator[int]:
        """Parts of `nodes` to try for a job of several nodes, best first. Each holds the required ones."""

    def path(self, node: str) -> str:
        """The switches above it, topmost first, each followed by a dot."""

    def switches(self) -> Sequence[SwitchView]:
        """For `scontrol show topology`."""
