"""What is free on each node. Sets of nodes are bit masks, so that a pass never visits a full node."""

import math
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import NamedTuple, Protocol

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


class Window(NamedTuple):
    """A reservation."""

    nodes: int
    start: float
    end: float
    maintenance: bool = False
    """It keeps out the jobs of other kinds of reservation too."""


class Applicant(Protocol):
    @property
    def partition(self) -> str: ...
    @property
    def reservation(self) -> str: ...
    @property
    def time_limit(self) -> int: ...


class Pool:
    def __init__(self, nodes: Iterable[Node], topology: TopologyPlugin | None = None) -> None:
        self.numbered = [Slot.empty(node, 1 << index) for index, node in enumerate(nodes)]
        self.emptied = [Slot.empty(slot.node, slot.bit) for slot in self.numbered]
        self.slots = {slot.node.name: slot for slot in self.numbered}
        self.catalog = Catalog([slot.node for slot in self.numbered], topology)
        self.partitions: dict[str, int] = {}
        self.windows: dict[str, Window] = {}
        """Replaced whole at any change."""
        self.version = 0
        """Grows at any change to what is free, or to when it will be."""
        self.free_amounts = array("q", [0] * 3 * len(self.numbered))
        """Every node's CPUs, then their memory, then their GPUs."""
        self.usable = 0
        self.awaited = 0
        """Nodes that have yet to reconnect after a restart. The jobs that need them keep their places."""
        self.asleep = 0
        self.runs_images = 0
        self.with_free_cpu = (1 << len(self.numbered)) - 1
        self.with_free_gpu = sum(mask for node, mask in self.catalog.kinds if node.gpus)
        for slot in self.numbered:
            self.refresh(slot.node)
            self._recount(slot)
            for name in slot.node.partitions:
                self.partitions[name] = self.partitions.get(name, 0) | slot.bit

    def refresh(self, node: Node) -> None:
        bit = self.slots[node.name].bit
        self.version += 1
        self.usable = self.usable | bit if node.usable else self.usable & ~bit
        if node.usable or node.availability != "not_responding":
            self.awaited &= ~bit
        self.runs_images = self.runs_images & ~bit if node.image_problem else self.runs_images | bit
        self.asleep = self.asleep | bit if node.power is Power.ASLEEP else self.asleep & ~bit

    def mask(self, names: Iterable[str]) -> int:
        return sum(self.slots[name].bit for name in set(names) if name in self.slots)

    def nodes_of(self, partition: str, reservation: str) -> int:
        nodes = self.partitions.get(partition, 0)
        if not reservation:
            return nodes
        return nodes & self.windows[reservation].nodes if reservation in self.windows else 0

    def wanted_by(self, jobs: Iterable[Applicant]) -> int:
        return reduce(or_, (self.nodes_of(*each) for each in {(j.partition, j.reservation) for j in jobs}), 0)

    def open_to(self, job: Applicant, now: float) -> int:
        """The usable nodes on which it would run into no reservation but its own, if it started now."""
        nodes = self.nodes_of(job.partition, job.reservation) & self.usable
        if self.windows:
            own = self.windows.get(job.reservation)
            end = min(int(now) + (60 * job.time_limit or math.inf), own.end if own else math.inf)
            for window in self.windows_against(job.reservation):
                if window.start < end and window.end > now:
                    nodes &= ~window.nodes
        return nodes

    def windows_against(self, reservation: str) -> list[Window]:
        """Those that keep out the jobs of this reservation, or of none."""
        own = self.windows.get(reservation)
        return [each for each in self.windows.values() if not own or each.maintenance > own.maintenance]

    def each(self, mask: int, *, empty: bool = False) -> Iterator[Slot]:
        """In the manifest's order. With `empty`, as they would be with no job on them."""
        slots = self.emptied if empty else self.numbered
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
        self._recount(slot)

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
        self._recount(slot)

    def _recount(self, slot: Slot) -> None:
        amounts, number, count = self.free_amounts, slot.bit.bit_length() - 1, len(self.numbered)
        amounts[number], amounts[count + number] = len(slot.cpus), slot.memory
        amounts[2 * count + number] = len(slot.gpus)
        self.version += 1
