"""Chooses a job's nodes among those that are offered, and divides its tasks and GPUs between them."""

import heapq
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

from batchyard.model.resources import Resources, Share, deal
from batchyard.plugins.sched.pool import Slot
from batchyard.plugins.sched.sizing import gpu_room, room, share

Offer = tuple[Slot, int, int]
"""A node, with the tasks and the part of `Resources.gpus` that it has room for."""


class Size(NamedTuple):
    least: int
    wanted: int
    most: int
    """Nodes, as `node_range` gives them."""
    fewest: int
    """The nodes that it would take of the largest kind, and no fewer than `wanted`."""
    tasks: int
    gpus: int
    """Totals that the nodes must have between them; 0 where there is none."""

    def worth(self, offer: Offer) -> int:
        return min(offer[1], self.tasks) * (self.gpus or 1) + min(offer[2], self.gpus) * (self.tasks or 1)

    def is_met(self, offers: Sequence[Offer]) -> bool:
        return sum([o[1] for o in offers]) >= self.tasks and sum([o[2] for o in offers]) >= self.gpus


def offers(slots: Iterable[Slot], asked: Resources) -> Iterator[Offer]:
    for slot in slots:
        if tasks := room(slot, asked):
            yield slot, tasks, gpu_room(slot, asked) if asked.gpus else 0


def choose(fixed: list[Offer], others: Iterator[Offer], size: Size, *, earliest: bool) -> list[Offer] | None:
    """Reads on until a few nodes will do, or the lighter ones will; with `earliest`, until any will."""
    seen = list(islice(others, max(size.wanted - len(fixed), 0)))
    if not size.least <= len(fixed) + len(seen) <= size.most:
        return None
    if size.is_met(fixed + seen):
        return fixed + seen
    places = max((size.most if earliest else size.fewest) - len(fixed), len(seen))
    best = [(size.worth(offer), -index, offer[1], offer[2]) for index, offer in enumerate(seen)]
    heapq.heapify(best)
    tasks, gpus = (sum(offer[part] for offer in fixed + seen) for part in (1, 2))  # type: ignore[misc]
    for offer in others:
        heavier = seen and not earliest and offer[0].node.weight > seen[-1][0].node.weight
        if heavier and (chosen := _roomiest(fixed, seen, size)):
            return chosen
        heapq.heappush(best, (size.worth(offer), -len(seen), offer[1], offer[2]))
        seen.append(offer)
        tasks, gpus = tasks + offer[1], gpus + offer[2]
        if len(best) > places:
            _, _, fewer_tasks, fewer_gpus = heapq.heappop(best)
            tasks, gpus = tasks - fewer_tasks, gpus - fewer_gpus
        if tasks >= size.tasks and gpus >= size.gpus:
            break
    return _roomiest(fixed, seen, size)


def _roomiest(fixed: list[Offer], others: list[Offer], size: Size) -> list[Offer] | None:
    chosen = list(fixed)
    tasks, gpus = size.tasks - sum(o[1] for o in fixed), size.gpus - sum(o[2] for o in fixed)
    for offer in sorted(others, key=size.worth, reverse=True):
        if len(chosen) >= size.most or (tasks <= 0 and gpus <= 0 and len(chosen) >= size.wanted):
            break
        chosen.append(offer)
        tasks, gpus = tasks - offer[1], gpus - offer[2]
    return chosen if tasks <= 0 and gpus <= 0 else None


def adjacent(offered: Iterable[Offer], required: int, size: Size) -> Iterator[list[Offer]]:
    """Unbroken runs of nodes that would do: those with the number wanted, and then the longest."""
    runs: list[list[Offer]] = []
    for offer in sorted(offered, key=_position):
        if runs and runs[-1][-1][0].bit << 1 == offer[0].bit:
            runs[-1].append(offer)
        else:
            runs.append([offer])
    for run in sorted(runs, key=lambda run: -min(len(run), size.wanted)):
        tasks, gpus = (
            list(accumulate((o[1] for o in run), initial=0)),
            list(accumulate((o[2] for o in run), initial=0)),
        )
        length = max(min(len(run), size.wanted), size.least)
        for start, (slot, _, _) in enumerate(run):
            if required & (slot.bit - 1):
                break
            end = max(
                start + length,
                start + 1 + required.bit_length() - slot.bit.bit_length(),
                bisect_left(tasks, tasks[start] + size.tasks),
                bisect_left(gpus, gpus[start] + size.gpus),
            )
            if end <= min(len(run), start + size.most):
                yield run[start:end]


def _position(offer: Offer) -> int:
    return offer[0].bit.bit_length()


def divide(chosen: list[Offer], asked: Resources) -> tuple[Share, ...]:
    chosen.sort(key=_position)
    portions = deal(asked.gpus, [offer[2] for offer in chosen]) if asked.gpus else [0] * len(chosen)
    counts = _task_counts([offer[1] for offer in chosen], portions, asked)
    return tuple(
        [share(o[0], tasks, gpus, asked) for o, tasks, gpus in zip(chosen, counts, portions, strict=True)]
    )


def _task_counts(rooms: list[int], portions: list[int], asked: Resources) -> list[int]:
    if asked.tasks_per_node:
        return rooms
    if asked.gpus and asked.tasks_per_gpu:
        return [gpus * asked.tasks_per_gpu for gpus in portions]
    if asked.tasks is None:
        return [1] * len(rooms)
    if asked.gpus:
        by_gpus = [
            min(most, -(-asked.tasks * gpus // asked.gpus))
            for most, gpus in zip(rooms, portions, strict=True)
        ]
        return deal(asked.tasks, by_gpus if sum(by_gpus) >= asked.tasks else rooms)
    if asked.exclusive or asked.overcommit or asked.spread:
        return deal(asked.tasks, rooms)
    counts, spare = [], asked.tasks - len(rooms)
    for tasks in rooms:
        counts.append(1 + min(tasks - 1, spare))
        spare -= counts[-1] - 1
    return counts
