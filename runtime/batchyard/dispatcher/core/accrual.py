"""Under MaxJobsAccrue and its kin only so many pending jobs gain age, the oldest first.

An array gains age for as many of its tasks as there are places, and begins anew once those have started.
"""

from collections import Counter
from collections.abc import Iterator

from batchyard.dispatcher.core.ledger.rules import Scope
from batchyard.dispatcher.core.state import State
from batchyard.model.job import Job, JobState


def _waits(state: State, job: Job) -> bool:
    return job.state is JobState.PENDING and 0 < job.eligible <= state.now


def _places_held(job: Job) -> int:
    return max(0, job.task_count - job.tasks_not_accruing) if job.accrued_from and job.accruing_since else 0


def share_out(state: State) -> Iterator[None]:
    """Yields after each job."""
    limited = {
        id: bucket.accrual for bucket in state.ledger.buckets.values() if bucket.accrual for id in bucket.jobs
    }
    taken: Counter[Scope] = Counter()
    for id, limits in limited.items():
        if (job := state.queue.get(id)) and _waits(state, job):
            taken.update(dict.fromkeys(limits, _places_held(job)))
        yield
    for id in sorted(limited):
        if (job := state.queue.get(id)) and _waits(state, job) and not _places_held(job):
            places = max(
                0, min(job.task_count, *(most - taken[scope] for scope, most in limited[id].items()))
            )
            taken.update(dict.fromkeys(limited[id], places))
            since = job.eligible if job.accrued_from is None else int(state.now)
            if places or job.accrued_from != 0:
                job.accrued_from, job.tasks_not_accruing = since if places else 0, job.task_count - places
                state.save(job)
        yield


def lift(state: State, job: Job) -> None:
    """For a job that was given no place, in case its limit has gone."""
    if not state.ledger.bucket(job.owner.user, job.spec, job.spec.partition).accrual and _waits(state, job):
        job.accrued_from, job.tasks_not_accruing = int(state.now), 0
        state.save(job)
