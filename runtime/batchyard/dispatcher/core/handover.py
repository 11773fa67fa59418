"""Passes CPUs on: from those who give way to a job that starts, and back to jobs that wait to resume."""

from collections.abc import Iterable
from itertools import islice

from batchyard.dispatcher.core import claims, limits, pecking_order, starting, suspension
from batchyard.dispatcher.core.lending import Claim
from batchyard.dispatcher.core.state import State
from batchyard.model.job import Job, JobState, SuspendedFor
from batchyard.model.resources import Share
from batchyard.plugins.sched.present import place_now

_CLAIMS_TRIED_ELSEWHERE = 16


def suspend_all(state: State, jobs: Iterable[Job], why: SuspendedFor) -> None:
    for job in list(jobs):
        if job.state is JobState.RUNNING:
            suspension.suspend(state, job, why)


def settle(state: State) -> None:
    """Before the scheduler looks at what has been freed."""
    lending = state.lending
    stirred, lending.stirred = lending.stirred, set()
    hopeful = {id for node in stirred for id in lending.earmarks.get(node, ())}
    for claim in [lending.claims[id] for id in sorted(hopeful & lending.claims.keys())]:
        if _is_vacated(state, claim):
            _redeem(state, claim, claim.shares)
    for claim in list(islice(lending.claims.values(), _CLAIMS_TRIED_ELSEWHERE)):
        candidate = claim.candidate
        if shares := place_now(state.pool, state.pool.open_to(candidate, state.now), candidate.resources):
            _redeem(state, claim, shares)

    def precedence(job: Job) -> tuple[int, int, int]:
        return -pecking_order.rank(state, pecking_order.standing(job)), job.suspended_at, job.id

    for job in sorted((lending.waiters[id] for id in hopeful & lending.waiters.keys()), key=precedence):
        if not any(suspension.borrowers(state, job.allocation)):
            suspension.resume(state, job)


def is_feasible(state: State, claim: Claim) -> bool:
    """Its nodes may have failed or been reserved since, or a limit lowered."""
    partition = state.partitions[claim.candidate.partition]
    closed = claim.nodes & ~state.pool.open_to(claim.candidate, state.now)
    return not closed and not limits.would_refuse(state, claim.job, partition, claim.shares)


def _is_vacated(state: State, claim: Claim) -> bool:
    for share in claim.shares:
        if any(claim.leaving.get(id) == state.jobs[id].attempt for id in state.occupants[share.node]):
            return False
    return not any(job.completing for job in suspension.borrowers(state, claim.shares))


def _redeem(state: State, claim: Claim, shares: tuple[Share, ...]) -> None:
    job = claim.job
    sound = claims.stands(state, job) and (shares is not claim.shares or is_feasible(state, claim))
    claims.drop(state, job)
    if sound and starting.clears(state, claim.candidate, shares):
        suspend_all(state, suspension.borrowers(state, shares), "preemptor")
        starting.start(state, claim.candidate, shares)
