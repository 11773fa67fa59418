"""Decides which pending jobs the scheduler plugin sees, and starts those that it picks."""

from msgspec.structs import replace

from batchyard.dispatcher.core import dependencies, fit, lifecycle, limits, mail, network, priority
from batchyard.dispatcher.core.state import State
from batchyard.model import indexes
from batchyard.model.job import Job, JobState, Reason
from batchyard.model.resources import Resources, Share
from batchyard.plugins.sched.interface import Candidate


def advance(state: State) -> None:
    while state.to_review or state.may_schedule:
        due, state.to_review = state.to_review, {}
        for id in due:
            job = state.queue.get(id)
            if job and job.state is JobState.PENDING:
                _review(state, job)
        if state.may_schedule and not state.quiescing:
            for id, shares in state.scheduler.starts(state.pool, state.now):
                _start(state, state.queue[id], shares)
            _explain(state)
        state.may_schedule = False


def _review(state: State, job: Job) -> None:
    lifecycle.withdraw(state, job)
    spec, before = job.spec, (job.reason, job.priority, job.eligible)
    if spec.deadline:
        last_chance = spec.deadline - 60 * (spec.time_limit or 0)
        if state.now >= last_chance + 1:
            lifecycle.stop(state, job, JobState.DEADLINE, Reason.DEADLINE)
            return
        state.timers.set(job.id, last_chance + 1)
    unmet = dependencies.obstacle(state, job)
    if unmet is Reason.DEPENDENCY_NEVER and "INVALID_DEPEND" not in job.notices:
        job.notices += ("INVALID_DEPEND",)
        state.save(job)
        mail.happened(state, job, "INVALID_DEPEND", "Invalid dependency")
    if unmet is Reason.DEPENDENCY_NEVER and spec.kill_on_invalid_dependency:
        lifecycle.stop(state, job, JobState.CANCELLED, Reason.DEPENDENCY)
        return
    if job.hold or unmet:
        job.eligible = 0
    elif not 0 < job.eligible <= state.now or spec.begin > state.now:
        job.eligible = max(spec.begin, int(state.now))
    partition = state.partitions.get(spec.partition)
    job.priority = 0 if job.hold else priority.of(state, job, partition) if partition else 1
    job.reason = job.hold or unmet or _obstacle(state, job) or Reason.PRIORITY
    if job.reason is Reason.PRIORITY:
        order = (-job.priority, job.family, job.array_tasks[0][0] if job.array_tasks else 0)
        state.scheduler.add(
            Candidate(job.id, order, spec.partition, _bounded(state, job), spec.time_limit or 0)
        )
    if before != (job.reason, job.priority, job.eligible):
        state.save(job)


def _bounded(state: State, job: Job) -> Resources:
    asked, most = (
        job.spec.resources,
        limits.as_seen(state, job, state.partitions[job.spec.partition]).max_nodes,
    )
    asked = network.without_lapsed_switches(state, job, asked)
    return replace(asked, max_nodes=min(most, asked.max_nodes or asked.min_nodes or most)) if most else asked


def _obstacle(state: State, job: Job) -> Reason | None:
    if job.spec.begin > state.now:
        state.timers.set(job.id, job.spec.begin)
        return Reason.BEGIN_TIME
    partition = state.partitions.get(job.spec.partition)
    limited = limits.obstacle(state, job, partition) if partition else None
    return limited or fit.obstacle(state, job.spec) or _gate(state, job, None)


def _gate(state: State, job: Job, shares: tuple[Share, ...] | None) -> Reason | None:
    """What another job's start can close at any moment, so that it is checked again at this one's."""
    family = state.families[job.family]
    if job.throttle and family.running >= job.throttle:
        family.throttled[job.id] = None
        return Reason.ARRAY_LIMIT
    return limits.gate(state, job, state.partitions[job.spec.partition], shares)


def _start(state: State, job: Job, shares: tuple[Share, ...]) -> None:
    if reason := _gate(state, job, shares):
        _show(state, job, reason)
        state.scheduler.remove(job.id)
    elif not state.switch.can_start(job):
        _show(state, job, Reason.RESOURCES)
        state.awaiting_switch.add(job.id)
        state.scheduler.remove(job.id)
    else:
        task = state.split(job, indexes.single(job.array_tasks[0][0])) if job.array_tasks else job
        state.scheduler.remove(task.id)
        lifecycle.start(state, task, shares)
        if task is not job and job.throttle:
            state.to_review[job.id] = None


def _show(state: State, job: Job, reason: Reason) -> None:
    """For reasons that change with every pass, and so are not stored."""
    if job.reason is not reason:
        job.reason = reason
        state.announce(job)


def _explain(state: State) -> None:
    reasons = state.scheduler.reasons()
    for id in state.explained.keys() - reasons.keys():
        job = state.queue.get(id)
        if job and job.reason is state.explained[id] and id not in state.awaiting_switch:
            _show(state, job, Reason.PRIORITY)
    for id, reason in reasons.items():
        _show(state, state.queue[id], reason)
    state.explained = reasons
