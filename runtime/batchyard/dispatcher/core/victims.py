"""Finds the fewest and lowest jobs whose going would make room for another.

It tries them on the real pool, which it leaves as it found it. Only a sample of the nodes is looked at,
those of the likeliest victims first, so that the cost does not grow with the cluster.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from batchyard.dispatcher.core import earmarks
from batchyard.dispatcher.core.state import State
from batchyard.dispatcher.core.suspension import without_cpus
from batchyard.model.job import Job
from batchyard.model.resources import Resources, Share, minimum
from batchyard.plugins.sched.placement import place

_FEW_NODES = 8
_LEAST_SAMPLE, _DOUBLINGS = 32, 2


@dataclass(slots=True)
class Offer:
    """What a job would give up."""

    job: Job
    rank: float
    """Lower ones are taken first."""
    ends: bool
    """Otherwise it is suspended, and gives only its CPUs."""


Room = tuple[tuple[Share, ...], list[Offer]]


def window(job: Job, attempt: int) -> slice:
    """Which of the nodes to look at: more after the first failures, and then the next ones."""
    wanted = job.requested.nodes
    size = _LEAST_SAMPLE + wanted * (2 << min(attempt, _DOUBLINGS))
    first = max(0, attempt - _DOUBLINGS) * (size - wanted + 1)
    return slice(first, first + size)


def sample(state: State, nodes: int, likeliest: Iterable[Job], most: int) -> list[str]:
    """More than `most`, unless there are no more."""
    pool, names = state.pool, dict[str, None]()
    if nodes.bit_count() <= _LEAST_SAMPLE:
        return [slot.node.name for slot in pool.each(nodes)]
    for job in likeliest:
        names.update((name, None) for name in job.busy_nodes if pool.slots[name].bit & nodes)
        if len(names) > most:
            break
    return list(names)


def find(
    state: State,
    nodes: int,
    asked: Resources,
    names: list[str],
    offer: Callable[[Job], Offer | None],
    barred: Callable[[str], tuple[int, ...]] = lambda node: (),
) -> Room | None:
    """A place on `nodes`, with victims from `names`. `barred` gives CPUs that it may not have even so."""
    names = [*(name for name in asked.required_nodes if name in state.nodes), *names]
    present = {id: None for name in names for id in state.occupants[name]}
    offers = [each for id in present if (each := offer(state.jobs[id]))]
    wanted = minimum(asked).cpus if not asked.exclusive else float("inf")

    def order(each: Offer) -> tuple[float, ...]:
        # The smallest that is enough by itself, or else the largest; and the one that loses least work.
        cpus = sum(len(share.cpus) for share in each.job.allocation)
        return each.rank, -min(cpus, wanted), cpus, -each.job.started, -each.job.id

    trial, version = _Trial(state, asked, set(names), barred), state.pool.version
    try:
        return trial.search(nodes, sorted(offers, key=order))
    finally:
        for name in trial.touched:
            earmarks.retally(state, name)
        state.pool.version = version


class _Trial:
    def __init__(
        self, state: State, asked: Resources, names: set[str], barred: Callable[[str], tuple[int, ...]]
    ) -> None:
        self._state, self._asked, self._names, self._barred = state, asked, names, barred
        self._away: dict[int, Offer] = {}
        self.touched: set[str] = set()

    def search(self, nodes: int, offers: list[Offer]) -> Room | None:
        too_few, enough = 0, 1
        while not (shares := self._place_without(offers[:enough], nodes)):
            if enough >= len(offers):
                return None
            too_few, enough = enough, min(2 * enough, len(offers))
        while enough - too_few > 1:
            middle = (too_few + enough) // 2
            if found := self._place_without(offers[:middle], nodes):
                enough, shares = middle, found
            else:
                too_few = middle
        by_node = {share.node: share for share in shares}
        near = [each for each in offers[:enough] if not by_node.keys().isdisjoint(each.job.busy_nodes)]
        self._names.intersection_update(by_node)
        self._send_away(near)
        nodes = self._state.pool.mask(by_node)
        for each in reversed(near):
            self._turn([each])
            if not (self._place(nodes) if len(shares) <= _FEW_NODES else self._still_fit(each.job, by_node)):
                self._turn([each])
        fewer = self._place(nodes) if len(shares) <= _FEW_NODES else shares
        return (fewer, list(self._away.values())) if fewer else (shares, near)

    def _still_fit(self, spared: Job, shares: dict[str, Share]) -> bool:
        """For a wide job, placing which again for each victim would take too long."""
        for share in filter(None, map(shares.get, spared.busy_nodes)):
            slot = self._state.pool.slots[share.node]
            numbered = set(share.cpus) <= set(slot.cpus) and set(share.gpus) <= set(slot.gpus)
            if not numbered or share.memory > slot.memory or any(n > slot.gres[k] for k, n in share.gres):
                return False
        return True

    def _place(self, nodes: int) -> tuple[Share, ...] | None:
        return place(self._state.pool, nodes & self._state.pool.with_free_cpu, self._asked)

    def _place_without(self, offers: list[Offer], nodes: int) -> tuple[Share, ...] | None:
        self._send_away(offers)
        return self._place(nodes)

    def _send_away(self, offers: list[Offer]) -> None:
        """These, and no others."""
        wanted = {each.job.id: each for each in offers}
        self._turn([wanted.get(id) or self._away[id] for id in wanted.keys() ^ self._away.keys()])

    def _turn(self, offers: list[Offer]) -> None:
        """Each goes if it is there, and comes back if it is away."""
        for each in offers:
            if not self._away.pop(each.job.id, None):
                self._away[each.job.id] = each
        for name in {name for each in offers for name in each.job.busy_nodes} & self._names:
            self.touched.add(name)
            earmarks.lay(self._state, name, self._held(name))

    def _held(self, node: str) -> Iterator[Share]:
        state, away = self._state, self._away
        for id, share in state.occupants[node].items():
            if id not in away:
                yield share
            elif not away[id].ends:
                yield without_cpus(share)
        yield from (share for id, share in state.lending.earmarks.get(node, {}).items() if id not in away)
        yield Share(node, self._barred(node), 0, 0)
