"""What is free on each node. Sets of nodes are bit masks, so that a pass never visits a full node."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from batchyard.model.node import Node, Power
from batchyard.model.resources import Share
from batchyard.plugins.sched.catalog import Catalog
from batchyard.plugins.topology.interface import TopologyPlugin


@dataclass(slots=True)
class Slot:
    node: Node
    bit: int
    cpus: list[int]
    memory: int
    gpus: list[int]
    gres: dict[str, int]

    @classmethod
    def empty(cls, node: Node, bit: int) -> "Slot":
        return cls(node, bit, list(range(node.cpus)), node.memory, list(range(node.gpus)), dict(node.gres))


class Pool:
    def __init__(self, nodes: Iterable[Node], topology: TopologyPlugin | None = None) -> None:
        self._free = [Slot.empty(node, 1 << index) for index, node in enumerate(nodes)]
        self._whole = [Slot.empty(slot.node, slot.bit) for slot in self._free]
        self.slots = {slot.node.name: slot for slot in self._free}
        self.catalog = Catalog([slot.node for slot in self._free], topology)
        self.partitions: dict[str, int] = {}
        self.usable = 0
        self.asleep = 0
        self.runs_images = 0
        self.with_free_cpu = (1 << len(self._free)) - 1
        self.with_free_gpu = sum(mask for node, mask in self.catalog.kinds if node.gpus)
        for slot in self._free:
            self.refresh(slot.node)
            for name in slot.node.partitions:
                self.partitions[name] = self.partitions.get(name, 0) | slot.bit

    def refresh(self, node: Node) -> None:
        bit = self.slots[node.name].bit
        self.usable = self.usable | bit if node.usable else self.usable & ~bit
        self.runs_images = self.runs_images & ~bit if node.image_problem else self.runs_images | bit
        self.asleep = self.asleep | bit if node.power is Power.ASLEEP else self.asleep & ~bit

    def mask(self, names: Iterable[str]) -> int:
        return sum(self.slots[name].bit for name in set(names) if name in self.slots)

    def each(self, mask: int, *, empty: bool = False) -> Iterator[Slot]:
        """In the manifest's order. With `empty`, as they would be with no job on them."""
        slots = self._whole if empty else self._free
        while mask:
            bit = mask & -mask
            yield slots[bit.bit_length() - 1]
            mask ^= bit

    def take(self, share: Share) -> None:
        slot = self.slots[share.node]
        slot.cpus = sorted(set(slot.cpus).difference(share.cpus))
        slot.memory -= share.memory
        if share.gpus:
            slot.gpus = sorted(set(slot.gpus).difference(share.gpus))
            if not slot.gpus:
                self.with_free_gpu &= ~slot.bit
        for key, count in share.gres:
            if key in slot.gres:
                slot.gres[key] -= count
        if not slot.cpus:
            self.with_free_cpu &= ~slot.bit

    def give_back(self, share: Share) -> None:
        """The manifest may have made the node smaller meanwhile."""
        slot = self.slots[share.node]
        slot.cpus = sorted(slot.cpus + [cpu for cpu in share.cpus if cpu < slot.node.cpus])
        slot.memory += share.memory
        if share.gpus:
            slot.gpus = sorted(slot.gpus + [gpu for gpu in share.gpus if gpu < slot.node.gpus])
            if slot.gpus:
                self.with_free_gpu |= slot.bit
        for key, count in share.gres:
            if key in slot.gres:
                slot.gres[key] += count
        if slot.cpus:
            self.with_free_cpu |= slot.bit
