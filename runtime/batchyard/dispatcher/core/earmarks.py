"""Keeps resources from the scheduler for a job that does not hold them yet.

An earmark may cover what another job still holds. So the pool's account of such a node is made afresh
whenever something there is freed, instead of being given back piece by piece.
"""

from collections.abc import Iterable

from batchyard.dispatcher.core.state import State
from batchyard.model.resources import Share


def lay(state: State, node: str, shares: Iterable[Share]) -> None:
    """Makes these all that is taken on the node. They may overlap."""
    pool = state.pool
    slot = pool.slots[node]
    whole = next(pool.each(slot.bit, empty=True))
    cpus, gpus = set(whole.cpus).difference(slot.cpus), set(whole.gpus).difference(slot.gpus)
    gres = tuple((key, count - slot.gres[key]) for key, count in whole.gres.items())
    pool.give_back(Share(node, tuple(cpus), whole.memory - slot.memory, 0, tuple(gpus), gres))
    for share in shares:
        pool.take(share)


def retally(state: State, node: str) -> None:
    lay(state, node, (*state.occupants[node].values(), *state.lending.earmarks.get(node, {}).values()))


def freed(state: State, node: str) -> None:
    """Call when a job holds less of the node than it did."""
    retally(state, node)
    state.lending.stirred.add(node)
    state.may_schedule = True


def add(state: State, job: int, shares: tuple[Share, ...]) -> None:
    lending = state.lending
    lending.earmarked[job] = shares
    for share in shares:
        lending.earmarks.setdefault(share.node, {})[job] = share
        state.pool.take(share)
        lending.stirred.add(share.node)
    state.may_schedule = True


def remove(state: State, job: int) -> None:
    lending = state.lending
    for share in lending.earmarked.pop(job, ()):
        del lending.earmarks[share.node][job]
        if not lending.earmarks[share.node]:
            del lending.earmarks[share.node]
        freed(state, share.node)
