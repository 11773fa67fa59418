"""What happens because time has passed: limits, early signals, abandoned allocations, and forgetting."""

import math

from batchyard.dispatcher.core import claims, lifecycle, mail, steps
from batchyard.dispatcher.core.state import State
from batchyard.model.job import Job, JobState, MailEvent, Reason
from batchyard.transport.orders import SignalSteps

_REMINDERS: dict[MailEvent, int] = {"TIME_LIMIT_50": 50, "TIME_LIMIT_80": 80, "TIME_LIMIT_90": 90}
_RETIRED_PER_TICK = 5000
_EARLIEST_SIGNAL_SECONDS = 5
"""A signal that is due from the start waits this long, for the job to set its handler."""


def tick(state: State) -> None:
    for id in state.timers.fire(state.now):
        job = state.jobs.get(id)
        if job and job.under_way:
            _watch(state, job)
        else:
            state.to_review[id] = None
    _drop_unattended(state)
    _retire(state)


def _watch(state: State, job: Job) -> None:
    def reached(time: float) -> bool:
        if state.now < time:
            state.timers.set(job.id, time)
        return state.now >= time

    def first_time(notice: str, time: float) -> bool:
        if notice in job.notices or not reached(time):
            return False
        job.notices += (notice,)
        state.save(job)
        return True

    spec, seconds = job.spec, 60 * (job.spec.time_limit or 0)
    began = job.started + job.ready_after + job.suspended_seconds
    if job.configuring:
        return
    if job.grace_until and reached(job.grace_until + 1) and _end_grace(state, job):
        return
    if job.suspended_for:
        if spec.deadline and reached(spec.deadline + 1):
            lifecycle.stop(state, job, JobState.TIMEOUT, Reason.TIME_LIMIT)
        return
    # `started` was rounded down, and a job must get all of its time.
    if (seconds and reached(began + seconds + 1)) or (spec.deadline and reached(spec.deadline + 1)):
        lifecycle.stop(state, job, JobState.TIMEOUT, Reason.TIME_LIMIT)
        return
    if (seconds or job.grace_until) and (signal := spec.signal):
        end = min(began + seconds if seconds else math.inf, job.grace_until or math.inf)
        due = max(end - signal.seconds, began + _EARLIEST_SIGNAL_SECONDS)
        if first_time("signal", due):
            id = f"early-{job.id}-{job.attempt}-{seconds}-{job.grace_until}"
            order = SignalSteps(
                job.id, job.attempt, signal.signal, "batch" if signal.batch_only else "steps", id
            )
            state.send(job.nodes, order)
    for event, percent in _REMINDERS.items():
        if seconds and event in spec.mail_events and first_time(event, began + seconds * percent / 100):
            mail.happened(state, job, event, f"Reached {percent}% of time limit")
    for step in steps.running(state, job):
        if (
            step.spec.time_limit
            and not step.stopping
            and reached(step.started + step.suspended_seconds + 60 * step.spec.time_limit + 1)
        ):
            steps.stop(state, step, JobState.TIMEOUT)


def _end_grace(state: State, job: Job) -> bool:
    """Whether that ends it. It is spared if its preemptor has gone, or has started elsewhere."""
    if claims.awaits(state, job):
        lifecycle.preempt(state, job)
    elif state.uptime < state.manifest.spec.timeouts.message:  # after a restart, claims are made anew
        state.timers.set(job.id, state.now + 1)
    else:
        job.preempted_at = job.grace_until = 0
        job.notices = tuple(notice for notice in job.notices if notice not in lifecycle.WARNINGS)
        state.save(job)
    return job.completing


def _drop_unattended(state: State) -> None:
    oldest = state.uptime - state.manifest.spec.timeouts.attendance
    for id, step in [key for key, heard in state.attended.items() if heard < oldest]:
        del state.attended[id, step]
        if step is None:
            lifecycle.stop(state, state.jobs[id], JobState.CANCELLED)
        else:
            steps.stop(state, state.steps[id][step], JobState.CANCELLED, at_once=True, abandoned=True)


def _retire(state: State) -> None:
    oldest = state.uptime - state.manifest.spec.jobs.keep_finished_seconds
    for _ in range(_RETIRED_PER_TICK):
        family, since = next(iter(state.finished.items()), (0, oldest))
        if since >= oldest:
            return
        del state.finished[family]
        for job in state.families.pop(family).records:
            del state.jobs[job.id]
            state.origins.pop((job.owner.uid, job.spec.origin), None)
        state.news.forget(family)
        state.changes.retired.append(family)
