"""Keeps a preemptor's place, and its room within limits, while its victims leave."""

from batchyard.dispatcher.core import earmarks
from batchyard.dispatcher.core.lending import Claim
from batchyard.dispatcher.core.state import State
from batchyard.model.job import Job


def add(state: State, claim: Claim) -> None:
    job = claim.job
    state.lending.claims[job.id] = claim
    earmarks.add(state, job.id, claim.shares)
    state.ledger.promise(job, claim.candidate.partition, claim.shares)
    state.families[job.family].promised += 1


def drop(state: State, job: Job) -> None:
    if state.lending.claims.pop(job.id, None):
        earmarks.remove(state, job.id)
        state.ledger.withdraw_promise(job)
        family = state.families[job.family]
        family.promised -= 1
        state.to_review.update(family.throttled)
        state.to_review[job.id] = None


def stands(state: State, job: Job) -> bool:
    """Whether it has a claim, and is still the job that made it."""
    claim = state.lending.claims.get(job.id)
    if not claim or job.hold or job.spec is not claim.spec or job.dependency:
        return False
    if job.spec.deadline and state.now > job.spec.deadline - 60 * job.spec.shortest:
        return False
    return state.partitions[claim.candidate.partition].state in ("UP", "DRAIN")


def awaits(state: State, victim: Job) -> bool:
    """Whether some claim needs it to end."""
    lending = state.lending
    near = {id for node in victim.busy_nodes for id in lending.earmarks.get(node, ())}
    return any(victim.id in lending.claims[id].leaving for id in near & lending.claims.keys())
