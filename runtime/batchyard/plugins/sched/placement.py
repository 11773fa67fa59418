"""Finds one job's nodes: awake before asleep, preferred before allowed, light before heavy, then near."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial, reduce
from itertools import accumulate, chain, islice
from operator import or_
from typing import NamedTuple

from msgspec.structs import replace

from batchyard.model import constraint
from batchyard.model.limits import MAX_HOSTS
from batchyard.model.node import Node
from batchyard.model.resources import Resources, Share, node_range
from batchyard.plugins.sched.choice import Offer, Size, adjacent, choose, divide, offers
from batchyard.plugins.sched.pool import Pool, Slot
from batchyard.plugins.sched.sizing import Needs, needs, room
from batchyard.plugins.topology.interface import Wish

__all__ = ["Needs", "eligible", "needs", "place", "room"]

_MAX_SHAPES = 10_000
Source = Callable[[int], Iterable[Slot]]


class _Shape(NamedTuple):
    """What can be worked out of a request once for each manifest."""

    nodes: int
    """Those that could be part of it, `prefer` aside."""
    alternatives: tuple[int, ...]
    """All of its nodes lie in one of these."""
    counts: tuple[tuple[int, int], ...]
    """So many must lie in each of these."""
    required: int
    size: Size
    most_tasks: int
    most_gpus: int
    """On one node."""
    preferred: Resources | None


def eligible(pool: Pool, asked: Resources) -> int:
    """The nodes that could ever be part of the request."""
    shape = _shape(pool, asked)
    nodes = shape.nodes | eligible(pool, shape.preferred) if shape.preferred else shape.nodes
    return nodes & pool.runs_images if asked.needs_images else nodes


def place(
    pool: Pool, nodes: int, asked: Resources, *, empty: bool = False, each: Source | None = None
) -> tuple[Share, ...] | None:
    """Shares on some of these nodes, or None. With `empty`, as if no job ran.

    `each` takes the pool's place as the source of slots. It gives those of a mask, best first.
    """
    if nodes & pool.asleep and not empty and (shares := place(pool, nodes & ~pool.asleep, asked, each=each)):
        return shares
    if asked.needs_images:
        nodes &= pool.runs_images
    if asked.wants_gpus and not (empty or each):
        nodes &= pool.with_free_gpu
    shape = _shape(pool, asked)
    if shape.preferred and (shares := place(pool, nodes, shape.preferred, empty=empty, each=each)):
        return shares
    search = _Search(pool, asked, shape, each or partial(_by_weight, pool, empty), each is not None)
    for alternative in shape.alternatives:
        if chosen := search.among(nodes & alternative):
            return divide(chosen, asked)
    return None


def _by_weight(pool: Pool, empty: bool, nodes: int) -> Iterable[Slot]:
    tiers = pool.catalog.tiers
    if len(tiers) == 1:
        return pool.each(nodes, empty=empty)
    return chain.from_iterable(pool.each(nodes & tier, empty=empty) for tier in tiers)


def _is_built_for(node: Node, asked: Resources) -> bool:
    # Where the manifest gives no sockets, any division of the CPUs will do.
    sockets, cores = asked.sockets_per_node or 1, asked.cores_per_socket or 1
    divisible = node.sockets >= sockets and node.cpus // node.sockets >= cores if node.sockets else True
    return divisible and node.cpus >= sockets * cores and node.tmp_disk >= asked.tmp_disk


def _shape(pool: Pool, asked: Resources) -> _Shape:
    shapes: dict[Resources, _Shape] = pool.catalog.shapes
    if not (shape := shapes.get(asked)):
        if len(shapes) > _MAX_SHAPES:
            shapes.clear()
        shape = shapes[asked] = _work_out(pool, asked)
    return shape


def _work_out(pool: Pool, asked: Resources) -> _Shape:
    features = constraint.parse(asked.constraint)
    matching = partial(constraint.matching, having=pool.catalog.having)
    allowed = matching(features.every) & ~pool.mask(asked.excluded_nodes)
    nodes, most_tasks, most_gpus = 0, 1, 1
    for node, alike in pool.catalog.kinds:
        if alike & allowed and _is_built_for(node, asked):
            for _, tasks, gpus in offers([Slot.empty(node, 0)], asked):
                nodes |= alike & allowed
                most_tasks, most_gpus = max(most_tasks, tasks), max(most_gpus, gpus)
    least, wanted, most = node_range(asked, MAX_HOSTS)
    required = pool.mask(asked.required_nodes)
    if required.bit_count() < len(asked.required_nodes):
        nodes = 0
    elif len(asked.required_nodes) >= most:
        nodes &= required
    counts = [(nodes & matching(part), count) for part, count in features.counts]
    counts.sort(key=lambda pair: pair[0].bit_count())
    alternatives = tuple(nodes & matching(part) for part in features.alternatives) or (nodes,)
    tasks, gpus = 0 if asked.gpus and asked.tasks_per_gpu else asked.tasks or 0, asked.gpus or 0
    fewest = min(max(wanted, -(-tasks // most_tasks), -(-gpus // most_gpus)), most)
    return _Shape(
        reduce(or_, alternatives),
        alternatives,
        tuple(counts),
        required,
        Size(least, wanted, most, fewest, tasks, gpus),
        most_tasks,
        most_gpus,
        replace(asked, constraint=asked.prefer, prefer="") if asked.prefer else None,
    )


class _Search(NamedTuple):
    pool: Pool
    asked: Resources
    shape: _Shape
    source: Source
    earliest: bool
    """The source's order is the caller's, and weights do not count."""

    def among(self, nodes: int) -> list[Offer] | None:
        shape, asked, catalog = self.shape, self.asked, self.pool.catalog
        if shape.required & ~nodes or nodes.bit_count() < shape.size.least:
            return None
        if asked.contiguous:
            return self._best(map(self._adjacent, self._islands(nodes)))
        if catalog.is_flat or shape.size.most == 1:
            return self._within(nodes)
        if asked.spread:
            return self._best(map(self._within, self._islands(nodes)))
        if shape.size.fewest == 1 and (not (chosen := self._within(nodes)) or len(chosen) == 1):
            return chosen
        return next(filter(None, map(self._within, self._regions(nodes))), None)

    def _offers(self, nodes: int) -> Iterator[Offer]:
        return offers(self.source(nodes), self.asked)

    def _islands(self, nodes: int) -> Iterator[int]:
        islands = (nodes & island for island in self.pool.catalog.topology.islands())
        return (island for island in islands if island and not self.shape.required & ~island)

    def _best(self, choices: Iterable[list[Offer] | None]) -> list[Offer] | None:
        return max(filter(None, choices), key=lambda c: min(len(c), self.shape.size.wanted), default=None)

    def _within(self, nodes: int) -> list[Offer] | None:
        shape, taken = self.shape, self.shape.required
        fixed = list(self._offers(taken)) if taken else []
        if len(fixed) < taken.bit_count():
            return None
        uncounted = taken
        for index, (matching, count) in enumerate(shape.counts):
            for _ in range(count):
                if found := uncounted & matching:
                    uncounted, count = uncounted ^ (found & -found), count - 1
            # Nodes that a later count could use come last.
            later, free = (
                reduce(or_, (mask for mask, _ in shape.counts[index + 1 :]), 0),
                nodes & matching & ~taken,
            )
            offered = chain(self._roomiest_first(free & ~later), self._roomiest_first(free & later))
            picked = list(islice(offered, count))
            if len(picked) < count:
                return None
            fixed += picked
            taken |= sum(slot.bit for slot, _, _ in picked)
        return choose(
            fixed, self._offers(nodes & ~taken if taken else nodes), shape.size, earliest=self.earliest
        )

    def _roomiest_first(self, nodes: int) -> Iterable[Offer]:
        size, offered = self.shape.size, self._offers(nodes)
        return sorted(offered, key=size.worth, reverse=True) if size.tasks or size.gpus else offered

    def _adjacent(self, nodes: int) -> list[Offer] | None:
        for run in adjacent(self._offers(nodes), self.shape.required, self.shape.size):
            if not self.shape.counts:
                return run
            window = (run[-1][0].bit << 1) - run[0][0].bit
            if all((window & mask).bit_count() >= count for mask, count in self.shape.counts):
                chosen = self._within(window)
                if chosen and len(chosen) == len(run):
                    return chosen
        return None

    def _regions(self, nodes: int) -> Iterator[int]:
        shape, size, catalog = self.shape, self.shape.size, self.pool.catalog
        if size.wanted == size.most or not (size.gpus or size.tasks):
            part, units, least, most = 0, size.wanted, size.least, 1
        elif size.gpus:
            part, units, least, most = 2, size.gpus, size.gpus, shape.most_gpus
        else:
            part, units, least, most = 1, size.tasks, size.tasks, shape.most_tasks

        def measure(mask: int) -> int:
            return sum([offer[part] if part else 1 for offer in self._offers(mask)])  # type: ignore[misc]

        wish = Wish(units, least, most, measure, shape.required, self.asked.switches)
        lighter = () if self.earliest else accumulate(catalog.tiers, or_)
        for light in dict.fromkeys(nodes & (tiers | shape.required) for tiers in lighter):
            if light != nodes and light.bit_count() * most >= units:
                yield from catalog.topology.regions(light, wish._replace(least=units))
        yield from catalog.topology.regions(nodes, wish)
