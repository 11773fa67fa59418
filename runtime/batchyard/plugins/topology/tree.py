"""Keeps a job beneath the lowest switch that can hold it, on as few of that switch's leaves as will do.

Among equals it takes the tightest fit, which leaves the roomy ones for larger jobs. No job spans two roots.
The nodes that no switch names count as one more leaf, with nothing above it.
"""

import heapq
from collections.abc import Iterator, Sequence
from functools import cache, reduce
from operator import or_
from typing import NamedTuple

from batchyard.model import hostlist
from batchyard.model.topology import SwitchView, Topology
from batchyard.plugins.topology.interface import Wish


class _Switch(NamedTuple):
    level: int
    nodes: int
    leaves: tuple[int, ...]


class Tree:
    def __init__(self, settings: Topology, nodes: Sequence[str]) -> None:
        self._settings, self._names = settings, nodes
        positions = {name: index for index, name in enumerate(nodes)}
        self._switches: dict[str, _Switch] = {}
        self._leaf_of: dict[str, str] = {}
        self._parent: dict[str, str] = {}
        for each in settings.bottom_up():
            if names := each.switch_names:
                below = [self._switches[name] for name in names]
                leaves = tuple(dict.fromkeys(leaf for switch in below for leaf in switch.leaves))
                level = 1 + max(switch.level for switch in below)
                self._switches[each.name] = _Switch(level, reduce(or_, leaves), leaves)
                for name in names:
                    self._parent.setdefault(name, each.name)
            else:
                known = [name for name in each.node_names if name in positions]
                mask = reduce(or_, (1 << positions[name] for name in known), 0)
                self._switches[each.name] = _Switch(0, mask, (mask,))
                for name in known:
                    self._leaf_of.setdefault(name, each.name)
        self._islands = list(
            {each.nodes: 0 for name, each in self._switches.items() if name not in self._parent}
        )
        self._levels: list[list[_Switch]] = [[]]
        # The spines of a fat tree are all alike.
        for switch in dict.fromkeys(self._switches.values()):
            self._levels += [[] for _ in range(switch.level + 1 - len(self._levels))]
            self._levels[switch.level].append(switch)
        if strays := (1 << len(nodes)) - 1 & ~reduce(or_, self._islands, 0):
            self._islands.append(strays)
            self._levels[0].append(_Switch(0, strays, (strays,)))

    def islands(self) -> Sequence[int]:
        return self._islands

    def regions(self, nodes: int, wish: Wish) -> Iterator[int]:
        wish = wish._replace(measure=cache(wish.measure))
        short: list[tuple[int, int]] = []
        for level in self._levels:
            reachable = [switch for switch in level if switch.nodes & wish.required == wish.required]
            sizes = [(nodes & switch.nodes).bit_count() * wish.most_on_a_node for switch in reachable]
            for _, index in sorted((size, index) for index, size in enumerate(sizes) if size >= wish.least):
                yield from _growing([leaf & nodes for leaf in reachable[index].leaves], wish, short)
        for units, region in sorted(short, key=lambda pair: -pair[0]):
            if units >= wish.least:
                yield region

    def path(self, node: str) -> str:
        name, path, level = self._leaf_of.get(node), "", -1
        while name:
            # As in Slurm, a level that the path skips leaves an empty part.
            path, level = (
                name.replace(".", "_") + "." * (self._switches[name].level - level) + path,
                self._switches[name].level,
            )
            name = self._parent.get(name)
        return path

    def switches(self) -> Sequence[SwitchView]:
        views = []
        for each in self._settings.switches:
            switch = self._switches[each.name]
            names = [
                name for name, bit in zip(self._names, f"{switch.nodes:b}"[::-1], strict=False) if bit == "1"
            ]
            nodes = hostlist.compress(sorted(names, key=hostlist.sort_key))
            views.append(SwitchView(each.name, switch.level, nodes, each.switches))
        return views


def _growing(leaves: list[int], wish: Wish, short: list[tuple[int, int]]) -> Iterator[int]:
    """The fewest leaves that have the units. Then more, since the job may lack something else on those.

    If there are too few, the most that it found goes to `short`.
    """
    region = units = tried = 0
    for count, (units, region) in enumerate(_gather(leaves, wish), 1):
        if units >= wish.units and count >= 2 * tried:
            tried = count
            yield region
            region = 0
    if units < wish.units:
        short.append((units, region))
    elif region:
        yield region


def _gather(leaves: list[int], wish: Wish) -> Iterator[tuple[int, int]]:
    """Adds the roomiest leaf, or the tightest that completes the job. Gives the units and nodes so far."""
    region = units = count = 0
    while missing := wish.required & ~region:
        leaf = max(leaves, key=lambda leaf: ((leaf & missing).bit_count(), leaf.bit_count()))
        units, region, count = units + wish.measure(leaf & ~region), region | leaf, count + 1
    limit = wish.most_leaves or len(leaves)
    if count > limit:
        return
    if count:
        yield units, region
    # Each leaf is filed under the most that it may have, and measured only on coming to the top.
    heap = [(-leaf.bit_count() * wish.most_on_a_node, index) for index, leaf in enumerate(leaves) if leaf]
    heapq.heapify(heap)
    while heap and count < limit:
        bound, index = heapq.heappop(heap)
        has = wish.measure(leaves[index] & ~region)
        if 0 < has < -bound:
            heapq.heappush(heap, (-has, index))
        elif has:
            if has > wish.units - units > 0:
                heapq.heappush(heap, (bound, index))
                tightest = sorted(heap, key=lambda pair: (-pair[0], pair[1]))
                index = next(
                    other
                    for most, other in tightest
                    if -most >= wish.units - units <= wish.measure(leaves[other] & ~region)
                )
                has = wish.measure(leaves[index] & ~region)
            units, region, count = units + has, region | leaves[index], count + 1
            yield units, region
