"""A job's life once it has nodes: start, stop, release, and then its end or its next attempt.

A job is never pending again, and never satisfies a dependency, until every one of its nodes has confirmed
its end or has been silent for long enough to have frozen it.
"""

from copy import copy

from msgspec.structs import replace

from batchyard.dispatcher.core import (
    claims,
    dependencies,
    earmarks,
    mail,
    pecking_order,
    power,
    steps,
    suspension,
    time_range,
)
from batchyard.dispatcher.core.state import ANY_JOB, State
from batchyard.model.job import Job, JobState, Reason, Tail
from batchyard.model.resources import Share
from batchyard.model.summary import badness
from batchyard.plugins.switch.facade import SwitchExhausted
from batchyard.transport.orders import EndJob, StartJob, StepEnded

REQUEUE_DELAY_SECONDS = 10
"""After a requeue that was asked for: time to hold or change the job, and a brake on one that loops."""
WARNINGS = frozenset({"grace", "signal"})
"""Among a job's notices."""


def start(state: State, job: Job, shares: tuple[Share, ...]) -> None:
    job.allocation, job.started, job.reason = shares, int(state.now), Reason.NONE
    job.busy_nodes = tuple(job.nodes)
    state.transition(job, JobState.RUNNING)
    for share in shares:
        occupy(state, job, share)
    job.switch_data, switch_ready = state.switch.start_job(job)
    booting = power.wake(state, job.busy_nodes)
    job.configuring = booting or bool(state.manifest.spec.containers.prolog) or not switch_ready
    state.send(job.busy_nodes, StartJob(copy(job)))
    if job.configuring:
        state.unready[job.id] = {*job.busy_nodes, *(() if switch_ready else (None,))}
    else:
        _run(state, job)
    if job.spec.time_limit or job.spec.deadline:
        state.timers.set(job.id, state.now)
    mail.began(state, job)
    dependencies.notify(state, job)


def occupy(state: State, job: Job, share: Share) -> None:
    share = suspension.without_cpus(share) if job.suspended_for else share
    state.occupants[share.node][job.id] = share
    state.pool.take(share)
    if state.lending.configured:
        pecking_order.enrol(state, job)


def ready(state: State, job: Job, part: str | None) -> None:
    """A node, or with None the switch, has set the job up."""
    if job.configuring:
        state.unready[job.id].discard(part)
        if not state.unready[job.id]:
            del state.unready[job.id]
            # Its time runs from here, not while nodes booted.
            job.configuring, job.ready_after = False, int(state.now) - job.started
            state.timers.set(job.id, state.now)
            state.save(job)
            state.wake(job)
            _run(state, job)


def _run(state: State, job: Job) -> None:
    if job.batch:
        try:
            steps.begin_script(state, job)
        except SwitchExhausted:
            fail(state, job, Reason.LAUNCH_FAILURE)


def stop(state: State, job: Job, why: JobState, reason: Reason = Reason.NONE, *, but: str = "") -> None:
    """Ends a pending or running job. The node named by `but` is ending it already."""
    job.ended, job.reason, job.configuring = int(state.now), reason, False
    state.unready.pop(job.id, None)
    state.attended.pop((job.id, None), None)
    state.timers.clear(job.id)
    if job.state is JobState.PENDING:
        withdraw(state, job)
        state.transition(job, why)
        _finish(state, job)
    else:
        state.transition(job, why, completing=True)
        if job.suspended_for:
            suspension.end(state, job)
        state.send((node for node in job.busy_nodes if node != but), EndJob(job.id, job.attempt, why))


def preempt(state: State, job: Job, *, but: str = "") -> None:
    requeues = pecking_order.mode(state, pecking_order.standing(job)) != "cancel"
    job.requeue_after = requeues and bool(job.spec.requeue)
    stop(state, job, JobState.PREEMPTED, but=but)


def withdraw(state: State, job: Job) -> None:
    """Takes a pending job from wherever it waits its turn."""
    state.scheduler.remove(job.id)
    state.awaiting_switch.discard(job.id)
    if state.lending.claims:
        claims.drop(state, job)
    state.families[job.family].throttled.pop(job.id, None)
    state.may_schedule = True


def verdict(job: Job, status: int) -> tuple[JobState, Reason]:
    if not status:
        return JobState.COMPLETED, Reason.NONE
    if job.step_out_of_memory:
        return JobState.OUT_OF_MEMORY, Reason.OUT_OF_MEMORY
    return JobState.FAILED, Reason.NON_ZERO_EXIT


def script_ended(state: State, job: Job, node: str, report: StepEnded, when: int) -> None:
    job.status = report.status
    state.save(job)
    why, reason = {
        "out_of_memory": (JobState.OUT_OF_MEMORY, Reason.OUT_OF_MEMORY),
        "launch_failed": (JobState.FAILED, Reason.LAUNCH_FAILURE),
        "stopped": (JobState.CANCELLED, Reason.NONE),
    }.get(report.cause) or verdict(job, report.status)
    if job.under_way and report.cause == "lost":
        fail(state, job, Reason.NODE_DOWN)
    elif job.under_way and was_warned(job, when):
        # Once warned, a script that saves its work and exits has not finished, whatever its status.
        preempt(state, job, but=node)
    elif job.under_way:
        stop(state, job, why, reason, but=node)
        job.ended = max(when, job.resized)
    elif report.cause == "exited" and _overtaken(state, job, when):
        job.ended, job.reason, job.requeue_after = max(when, job.resized), reason, False
        state.transition(job, why, completing=True)
    if report.tail:
        _keep_tail(state, job, report.tail)


def was_warned(job: Job, by: int) -> bool:
    """Of its preemption, through its steps or by the signal that it asked for."""
    return bool(job.grace_until) and by >= job.preempted_at and not WARNINGS.isdisjoint(job.notices)


def _keep_tail(state: State, job: Job, data: bytes) -> None:
    """With the script, which is private, and not in the job's record, which is not."""
    family = state.families[job.family]
    if (script := family.script) and script.keep_tail:
        rival = state.jobs.get(script.tail.job, job) if script.tail else job
        if rival.attempt != (script.tail and script.tail.attempt) or badness(job) >= badness(rival):
            family.script = replace(script, tail=Tail(job.id, job.attempt, data))
            state.changes.submitted[job.family] = family.script


def _overtaken(state: State, job: Job, when: int) -> bool:
    """Whether the script's own end, reported late, stands instead of a stop that no user asked for."""
    if job.state is JobState.PREEMPTED:
        return job.cancelled_by is None and not was_warned(job, when)
    unasked = job.state in (JobState.TIMEOUT, JobState.DEADLINE, JobState.NODE_FAIL) or state.quiescing
    return unasked and job.cancelled_by is None and (when < job.ended or not job.status)


def fail(state: State, job: Job, reason: Reason) -> None:
    """Ends a running job through no fault of its own, to be run again if it allows that."""
    job.requeue_after = bool(job.spec.requeue)
    job.involuntary_requeues += 1
    stop(state, job, JobState.NODE_FAIL, reason)


def take_node_from(state: State, job: Job, node: str, reason: Reason) -> None:
    if job.spec.no_kill and reason is Reason.NODE_DOWN and node != job.allocation[0].node:
        resize(state, job, [name for name in job.nodes if name != node])
    else:
        fail(state, job, reason)


def vacate(state: State, job: Job, node: str, *, lost: bool = False, setup_failed: bool = False) -> None:
    """The job has nothing left on the node."""
    if job.under_way and all(share.node != node for share in job.dropped):
        unstarted = job.configuring or (setup_failed and node == job.allocation[0].node)
        take_node_from(state, job, node, Reason.LAUNCH_FAILURE if setup_failed else Reason.NODE_DOWN)
        # Nothing ran, so even a job that must not run twice may be tried again.
        job.requeue_after |= unstarted and job.batch and job.completing
    for step in steps.running(state, job):
        if node in step.busy_nodes:
            report = StepEnded(
                job.id, job.attempt, step.id, int(state.now), cause="lost" if lost else "stopped"
            )
            steps.ended_on(state, job, step, node, report)
    position = job.busy_nodes.index(node)
    job.busy_nodes = job.busy_nodes[:position] + job.busy_nodes[position + 1 :]
    if job.dropped:
        job.dropped = tuple(share for share in job.dropped if share.node != node)
    state.pool.give_back(state.occupants[node].pop(job.id))
    if node in state.lending.earmarks:
        earmarks.freed(state, node)
    state.nodes[node].last_busy = int(state.now)
    state.may_schedule = True
    state.woken.add(ANY_JOB)
    state.save(job)
    ready(state, job, node)
    if not job.busy_nodes:
        if state.lending.configured:
            pecking_order.strike_off(state, job)
        leave_switch(state, job)


def leave_switch(state: State, job: Job) -> None:
    if state.switch.end_job(job):
        _released(state, job)
    else:
        state.leaving_switch.add(job.id)


def _released(state: State, job: Job) -> None:
    state.leaving_switch.discard(job.id)
    state.to_review.update(dict.fromkeys(sorted(state.awaiting_switch)))
    state.woken.add(ANY_JOB)
    if job.requeue_after:
        requeue(state, job)
    else:
        state.transition(job, job.state)
        _finish(state, job)


def _finish(state: State, job: Job) -> None:
    state.ended_counts[job.state.lower()] += job.task_count
    if not state.families[job.family].active:
        state.finished[job.family] = state.uptime
    unthrottle(state, job)
    mail.ended(state, job)
    dependencies.notify(state, job)


def unthrottle(state: State, job: Job) -> None:
    """Offers the place that a task had, or was about to get, to the next."""
    throttled = state.families[job.family].throttled
    if throttled:
        successor = next(iter(throttled))
        del throttled[successor]
        state.to_review[successor] = None


def requeue(state: State, job: Job) -> None:
    """Closes an ended job's accounting row, and begins its next attempt."""
    mail.happened(state, job, "REQUEUE", "Requeued")
    state.changes.closed_rows.append(replace(job, completing=False, requeue_after=False))
    state.finished.pop(job.family, None)
    if job.state is JobState.NODE_FAIL:
        if job.involuntary_requeues > state.manifest.spec.jobs.max_requeues:
            job.hold, job.involuntary_requeues = Reason.HELD_MAX_REQUEUE, 0
    elif not state.quiescing:
        job.spec = replace(job.spec, begin=int(state.now) + REQUEUE_DELAY_SECONDS)
    job.attempt, job.segment, job.submitted = job.attempt + 1, job.segment + 1, int(state.now)
    job.eligible = job.started = job.resized = job.ended = job.status = job.derived_status = 0
    job.next_step = job.ready_after = 0
    job.allocation = job.notices = ()
    job.forget_interruptions()
    time_range.restore(job)
    job.requeue_after = job.step_out_of_memory = False
    job.cancelled_by, job.switch_data = None, b""
    state.transition(job, JobState.PENDING)
    state.to_review[job.id] = None
    unthrottle(state, job)


def resize(state: State, job: Job, keep: list[str]) -> None:
    now, kept = int(state.now), set(keep)
    state.changes.closed_rows.append(replace(job, state=JobState.RESIZING, ended=now, configuring=False))
    dropped = tuple(share for share in job.allocation if share.node not in kept)
    job.allocation = tuple(share for share in job.allocation if share.node in kept)
    job.dropped += dropped
    job.segment, job.resized = job.segment + 1, now
    job.suspended_before_resize = job.time_suspended(now)
    if job.suspended_for:
        suspension.follow(state, job)
    asked = job.spec.resources
    smaller = replace(
        asked,
        min_nodes=len(kept),
        max_nodes=None,
        tasks=asked.tasks and min(asked.tasks, sum(share.tasks for share in job.allocation)),
        required_nodes=tuple(name for name in asked.required_nodes if name in kept),
    )
    job.spec = replace(job.spec, resources=smaller)
    state.save(job)
    state.send((share.node for share in dropped), EndJob(job.id, job.attempt, JobState.CANCELLED))
    state.send(job.nodes, StartJob(copy(job)))
    for step in steps.running(state, job):
        if not kept.issuperset(step.busy_nodes) and not step.spec.no_kill:
            steps.stop(state, step, JobState.CANCELLED)
