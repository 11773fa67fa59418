"""The last checks before a pending job starts, and its start."""

from batchyard.dispatcher.core import lifecycle, limits, time_range
from batchyard.dispatcher.core.state import State
from batchyard.model import indexes
from batchyard.model.job import Job, Reason
from batchyard.model.manifest import Partition
from batchyard.model.resources import Share
from batchyard.plugins.sched.interface import Candidate


def gate(state: State, job: Job, partition: Partition, shares: tuple[Share, ...] | None) -> Reason | None:
    """What another job's start can close at any moment, so that it is checked again at this one's."""
    family = state.families[job.family]
    if job.throttle and family.running >= job.throttle:
        family.throttled[job.id] = None
        return Reason.ARRAY_LIMIT
    return limits.gate(state, job, partition, shares)


def admits(state: State, candidate: Candidate, shares: tuple[Share, ...] | None = None) -> bool:
    job = state.queue[candidate.job]
    if reason := gate(state, job, state.partitions[candidate.partition], shares):
        state.scheduler.remove(job.id, candidate.partition)
        state.may_schedule |= job.reason is Reason.RESOURCES  # it has kept others waiting
        if not state.scheduler.queues(job.id):
            show(state, job, reason)
            pass_on(state, job)
    return not reason


def pass_on(state: State, job: Job) -> None:
    """It cannot start, so a place that its array's throttle has left goes to another task."""
    if job.throttle and state.families[job.family].running < job.throttle:
        lifecycle.unthrottle(state, job)


def clears(state: State, candidate: Candidate, shares: tuple[Share, ...]) -> bool:
    """False if a limit or the switch is in the way. The candidate is then withdrawn until that changes."""
    job = state.queue[candidate.job]
    if not admits(state, candidate, shares):
        return False
    if not state.switch.can_start(job):
        show(state, job, Reason.RESOURCES)
        state.awaiting_switch.add(job.id)
        state.scheduler.remove(job.id)
        return False
    return True


def single_out(state: State, job: Job) -> Job:
    """Takes it, or the first of its array's tasks, from the scheduler."""
    task = state.split(job, indexes.single(job.array_tasks[0][0])) if job.array_tasks else job
    state.scheduler.remove(task.id)
    state.to_review.pop(task.id, None)
    state.may_schedule |= bool(job.spec.partitions)  # it may have kept others waiting in another one
    return task


def start(state: State, candidate: Candidate, shares: tuple[Share, ...]) -> bool:
    if not clears(state, candidate, shares):
        return False
    job = state.queue[candidate.job]
    task = single_out(state, job)
    task.spec = task.spec.in_partition(candidate.partition)
    if task.spec.time_min:
        time_range.grant(task, candidate.time_limit, state.now)
    state.cycles.started += 1
    task.expected_start, task.expected_nodes = 0, ""
    lifecycle.start(state, task, shares)
    if task is not job and job.throttle:
        state.to_review[job.id] = None
    return True


def show(state: State, job: Job, reason: Reason) -> None:
    """For reasons that change with every pass, and so are not stored."""
    if job.reason is not reason:
        job.reason = reason
        state.announce(job)
