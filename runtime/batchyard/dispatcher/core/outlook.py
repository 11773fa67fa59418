"""What the scheduler plugin may ask of the dispatcher."""

import math
from collections.abc import Callable, Iterable

from batchyard.dispatcher.core.ledger import rules
from batchyard.dispatcher.core.state import State
from batchyard.model.job import Job, JobState
from batchyard.model.resources import Share
from batchyard.plugins.sched.interface import Candidate


def expected_end(state: State, job: Job) -> float:
    """By its limits. One that is not running yet, or is suspended, is taken to go on from now."""
    if job.completing:
        return state.now
    spec, limit = job.spec, 60 * (job.spec.time_limit or 0) or math.inf
    if job.state is JobState.PENDING or job.configuring:
        end = state.now + limit
    else:
        end = job.started + job.ready_after + job.time_suspended(state.now) + limit
    if window := spec.reservation and state.pool.windows.get(spec.reservation):
        end = min(end, window.end)
    return min(end, spec.deadline or math.inf, job.grace_until or math.inf)


class Outlook:
    def __init__(self, state: State, admits: Callable[[State, Candidate], bool]) -> None:
        self._state, self._admits = state, admits

    def now(self) -> float:
        return self._state.now

    def held(self, node: str) -> Iterable[tuple[Share, float]]:
        return [(share, until) for _, share, until in self.holders(node)]

    def holders(self, node: str) -> list[tuple[Job, Share, float]]:
        state = self._state
        shares = *state.occupants.get(node, {}).items(), *state.lending.earmarks.get(node, {}).items()
        return [(job := state.jobs[id], share, expected_end(state, job)) for id, share in shares]

    def tasks(self, candidate: Candidate) -> int:
        job = self._state.queue.get(candidate.job)
        return min(job.task_count, job.throttle or job.task_count) if job else 1

    def free_licenses(self, name: str) -> int:
        total = self._state.manifest.spec.licenses.get(name, 0)
        (rule,) = rules.of_licenses({name: total})
        return int(self._state.ledger.room(rule))

    def admits(self, candidate: Candidate) -> bool:
        return self._admits(self._state, candidate)
