"""Between placement's slots and shares, and the timeline's columns of numbers."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from batchyard.model.resources import Share, Totals, counted
from batchyard.plugins.sched.pool import Pool, Slot
from batchyard.plugins.sched.sizing import Needs
from batchyard.plugins.sched.timeline import Flags, Numbers

CPU, MEMORY, VACANCY = range(3)
"""Every job takes one of a node's vacancy, which is 0 when it is empty."""


def flags_of(mask: int, count: int) -> Flags:
    packed = np.frombuffer(mask.to_bytes(-(-count // 8), "little"), np.uint8)
    return np.unpackbits(packed, count=count, bitorder="little").view(np.bool_)


def mask_of(flags: Flags) -> int:
    return int.from_bytes(np.packbits(flags, bitorder="little").tobytes(), "little")


class Columns:
    """The kinds of resource in a pool, and how much of each every node has."""

    def __init__(self, pool: Pool) -> None:
        self._others = sorted(pool.catalog.resources)
        self.index = {key: place for place, key in enumerate(("cpu", "memory", "", *self._others))}
        self.count = len(self.index)
        self._none = (0,) * len(self._others)
        self.whole: Numbers = np.zeros((self.count, len(pool.numbered)), np.int64)
        self.weights: Numbers = np.zeros(len(pool.numbered), np.int64)
        for node, alike in pool.catalog.kinds:
            cpus, gpus = tuple(range(node.cpus)), tuple(range(node.gpus))
            everything = Share(node.name, cpus, node.memory, 0, gpus, (*node.gres.items(),), node.gpu_types)
            chosen = flags_of(alike, len(pool.numbered))
            self.whole[:, chosen] = np.array(self.of_share(everything))[:, None]
            self.weights[chosen] = node.weight
        self.whole[VACANCY] = 0
        self.notes: dict[Any, Any] = {}

    @classmethod
    def of(cls, pool: Pool) -> "Columns":
        columns: Columns = pool.catalog.columns or cls(pool)
        pool.catalog.columns = columns
        return columns

    def of_share(self, share: Share) -> tuple[int, ...]:
        if not (share.gpus or share.gres):
            return len(share.cpus), share.memory, 1, *self._none
        amounts = dict(counted(share.gres, share.gpu_types), gpu=len(share.gpus))
        return len(share.cpus), share.memory, 1, *(amounts.get(key, 0) for key in self._others)


class Prospect:
    """Some nodes, best first, with what they have free throughout a stretch of time."""

    def __init__(self, pool: Pool, numbers: Numbers, free: Numbers) -> None:
        self._pool, self._free, self._index = pool, free.T, Columns.of(pool).index
        self._numbers: list[int] = numbers.tolist()
        self._ranks: dict[int, int] = {}
        flags = np.zeros(len(pool.numbered), np.bool_)
        flags[numbers] = True
        self.nodes = mask_of(flags)

    def later(self, mask: int) -> Iterator[Slot]:
        """Which CPUs and GPUs they will be is not known, so these only have the right numbers."""
        return self._slots(mask, self._pool.emptied)

    def now(self, mask: int) -> Iterator[Slot]:
        return self._slots(mask, self._pool.numbered)

    def _among(self, mask: int) -> Iterable[int]:
        if mask == self.nodes:
            return range(len(self._numbers))
        if not self._ranks:
            self._ranks = {number: rank for rank, number in enumerate(self._numbers)}
        return sorted(self._ranks[slot.bit.bit_length() - 1] for slot in self._pool.each(mask & self.nodes))

    def _slots(self, mask: int, slots: list[Slot]) -> Iterator[Slot]:
        index = self._index
        for rank in self._among(mask):
            slot, free = slots[self._numbers[rank]], self._free[rank].tolist()
            gpus, types = slot.gpus, slot.node.gpu_types
            if gpus and types:
                of_each = (
                    [gpu for gpu in gpus if types[gpu] == kind][: max(0, free[index[f"gpu:{kind}"]])]
                    for kind in dict.fromkeys(types)
                )
                gpus = sorted(gpu for kept in of_each for gpu in kept)
            yield Slot(
                slot.node,
                slot.bit,
                slot.cpus[: free[CPU]],
                min(slot.memory, free[MEMORY]),
                gpus and gpus[: max(0, free[index["gpu"]])],
                slot.gres and {key: min(count, free[index[key]]) for key, count in slot.gres.items()},
            )


def roomy(pool: Pool, nodes: int, on_each: Needs, least: Totals) -> int:
    """Those with enough CPUs, memory and GPUs free now; none if they have too little between them."""
    cpus, memory, gpus = np.frombuffer(pool.free_amounts, np.int64).reshape(3, -1)
    enough = flags_of(nodes, len(cpus)) & (cpus >= on_each.node["cpu"])
    enough &= (memory >= on_each.node.get("memory", 0)) & (gpus >= on_each.node.get("gpu", 0))
    if on_each.whole:
        enough &= cpus == Columns.of(pool).whole[CPU]
    if on_each.units and "cpu" in on_each.unit:
        rooms = cpus[enough] // on_each.unit["cpu"]
        if "memory" in on_each.unit:
            rooms = np.minimum(rooms, memory[enough] // on_each.unit["memory"])
        if rooms.sum() < on_each.units:
            return 0
    suffice = np.count_nonzero(enough) >= least.nodes and gpus[enough].sum() >= least.gpus
    return mask_of(enough) if suffice else 0
