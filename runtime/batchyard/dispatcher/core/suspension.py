"""A suspended job lends out its CPUs, and keeps its memory, GPUs and other resources.

Its tasks are bound to those very CPUs, so it resumes only on them. One that waits to resume has them
earmarked, so that no newcomer takes them as they become free.
"""

from collections.abc import Iterator
from copy import copy

from msgspec.structs import replace

from batchyard.dispatcher.core import earmarks, steps
from batchyard.dispatcher.core.state import State
from batchyard.model.job import Job, JobState, Reason, SuspendedFor
from batchyard.model.resources import Share
from batchyard.transport.orders import StartJob


def without_cpus(share: Share) -> Share:
    return replace(share, cpus=())


def _only_cpus(share: Share) -> Share:
    return Share(share.node, share.cpus, 0, 0)


def can_be_stopped(state: State, job: Job) -> bool:
    return not job.configuring and state.lending.dated.isdisjoint(job.busy_nodes)


def suspend(state: State, job: Job, why: SuspendedFor) -> None:
    """Of a job that is suspended already, this changes only why."""
    job.suspended_for = why
    if job.state is JobState.RUNNING:
        job.suspended_at = max(int(state.now), job.started)
        state.changes.suspensions[job.id, job.attempt, job.suspended_at] = 0
        state.transition(job, JobState.SUSPENDED)
        state.send(job.nodes, StartJob(copy(job)))
        for node in job.busy_nodes:
            state.occupants[node][job.id] = without_cpus(state.occupants[node][job.id])
            earmarks.freed(state, node)
    state.save(job)
    follow(state, job)


def follow(state: State, job: Job) -> None:
    """Makes it a waiter, or no longer one, as its record says."""
    earmarks.remove(state, job.id)
    state.lending.waiters.pop(job.id, None)
    if job.state is JobState.SUSPENDED:
        job.reason = job.hold or (Reason.NONE if job.suspended_for == "administrator" else Reason.RESOURCES)
        if job.suspended_for != "administrator":
            state.lending.waiters[job.id] = job
            earmarks.add(state, job.id, tuple(map(_only_cpus, job.allocation)))


def borrowers(state: State, shares: tuple[Share, ...]) -> Iterator[Job]:
    """The jobs that hold or have claimed any of these CPUs, once for each node."""
    lending = state.lending
    for share in shares:
        cpus = set(share.cpus)
        claimed = [each for each in lending.earmarks.get(share.node, {}).items() if each[0] in lending.claims]
        for id, other in (*state.occupants[share.node].items(), *claimed):
            if not cpus.isdisjoint(other.cpus):
                yield state.jobs[id]


def resume(state: State, job: Job) -> None:
    """Its CPUs must be free."""
    now = _close(state, job)
    for step in steps.running(state, job):
        step.suspended_seconds = step.time_suspended(job, now)
        state.save_step(step)
    job.suspended_seconds = job.time_suspended(now)
    job.suspended_for, job.suspended_at, job.reason = None, now, job.hold or Reason.NONE
    job.dropped = tuple(map(without_cpus, job.dropped))
    state.transition(job, JobState.RUNNING)
    state.send(job.nodes, StartJob(copy(job)))
    for share in job.allocation:
        state.occupants[share.node][job.id] = share
        state.pool.take(_only_cpus(share))
    follow(state, job)
    state.timers.set(job.id, state.now)


def end(state: State, job: Job) -> None:
    """It was stopped while suspended. `suspended_for` stays, to say that it holds no CPUs."""
    _close(state, job)
    follow(state, job)


def _close(state: State, job: Job) -> int:
    now = max(int(state.now), job.suspended_at)
    state.changes.suspensions[job.id, job.attempt, job.suspended_at] = now
    return now
