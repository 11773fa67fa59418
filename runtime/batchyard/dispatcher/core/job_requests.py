"""Requests that cancel, signal, hold, release and requeue jobs."""

import signal

from msgspec.structs import replace

from batchyard.dispatcher.core import lifecycle, selection
from batchyard.dispatcher.core.access import is_administrator, require_administrator
from batchyard.dispatcher.core.events import Asked, Wait
from batchyard.dispatcher.core.state import ANY_JOB, State
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import Job, JobRef, JobState, Reason
from batchyard.transport import requests
from batchyard.transport.orders import SignalSteps
from batchyard.transport.requests import Done, Outcome


def cancel(state: State, call: Asked, request: requests.Cancel) -> Outcome:
    def cancel_one(job: Job) -> None:
        if job.completing and not job.requeue_after:
            return
        job.cancelled_by = call.caller.uid
        if job.completing:
            job.requeue_after, job.reason = False, Reason.NONE
            state.transition(job, JobState.CANCELLED, completing=True)
        else:
            lifecycle.stop(state, job, JobState.CANCELLED, job.hold or Reason.NONE)

    return selection.apply(state, call, request.filter, cancel_one)


def send_signal(state: State, call: Asked, request: requests.Signal) -> Outcome:
    def signal_one(job: Job) -> None:
        if job.state is JobState.PENDING:
            raise RequestError(ErrorCode.JOB_PENDING, f"job {job.ref} has not started")
        if isinstance(request.target, int) and request.target not in state.steps.get(job.id, ()):
            raise RequestError(ErrorCode.INVALID_STEP, f"job {job.ref} has no running step {request.target}")
        id = f"{call.caller.uid}-{call.request_id}-{job.id}"
        order = SignalSteps(job.id, job.attempt, request.signal, request.target, id)
        state.send(job.busy_nodes[:1] if request.target == "batch" else job.busy_nodes, order, call)

    if request.signal == signal.SIGKILL and request.target in ("steps", "all"):
        outcome = cancel(state, call, requests.Cancel(request.filter))
        selection.apply(state, call, request.filter, signal_one)
        return outcome
    return selection.apply(state, call, request.filter, signal_one)


def _set_hold(state: State, job: Job, hold: Reason | None) -> None:
    job.hold = hold
    if job.under_way:
        job.reason = hold or Reason.NONE
    state.save(job)
    state.to_review[job.id] = None


def _hold_for(state: State, call: Asked, job: Job, *, as_user: bool) -> Reason:
    if is_administrator(state, call):
        return Reason.HELD_USER if as_user else Reason.HELD_ADMIN
    return Reason.HELD_ADMIN if job.hold is Reason.HELD_ADMIN else Reason.HELD_USER


def hold(state: State, call: Asked, request: requests.Hold) -> Outcome:
    """A running job goes on, and is held should it be requeued."""

    def hold_one(job: Job) -> None:
        _set_hold(state, job, _hold_for(state, call, job, as_user=request.as_user))

    return selection.apply(state, call, request.filter, hold_one)


def release(state: State, call: Asked, request: requests.Release) -> Outcome:
    def release_one(job: Job) -> None:
        if job.hold is Reason.HELD_ADMIN:
            require_administrator(state, call, "release a job that an administrator holds")
        if job.spec.priority and is_administrator(state, call):
            job.spec = replace(job.spec, priority=0)
        _set_hold(state, job, None)

    return selection.apply(state, call, request.filter, release_one)


def requeue(state: State, call: Asked, request: requests.Requeue) -> Outcome:
    def requeue_one(job: Job) -> None:
        if not job.spec.requeue:
            raise RequestError(
                ErrorCode.NOT_REQUEUEABLE, f"job {job.ref} is not a batch job that may be requeued"
            )
        if job.state is JobState.PENDING:
            raise RequestError(ErrorCode.JOB_PENDING, f"job {job.ref} has not started")
        if request.hold:
            _set_hold(state, job, _hold_for(state, call, job, as_user=True))
        if job.under_way:
            job.requeue_after = True
            lifecycle.stop(state, job, JobState.REQUEUED)
        elif job.completing:
            job.requeue_after = True
            state.transition(job, JobState.REQUEUED, completing=True)
        elif not job.active:
            lifecycle.requeue(state, job)

    return selection.apply(state, call, request.filter, requeue_one, finished=True)


def relinquish(state: State, call: Asked, request: requests.Relinquish) -> Done:
    job = selection.controlled(state, call, JobRef(request.job))
    if job.batch:
        raise RequestError(ErrorCode.INVALID_REQUEST, f"job {job.id} is a batch job")
    if job.state is JobState.PENDING:
        job.cancelled_by = call.caller.uid
        lifecycle.stop(state, job, JobState.CANCELLED)
    elif job.under_way and lifecycle.was_warned(job, int(state.now)):
        lifecycle.preempt(state, job)
    elif job.under_way:
        job.status = request.status
        lifecycle.stop(state, job, *lifecycle.verdict(job, request.status))
    return Done()


def quiesce(state: State, call: Asked, request: requests.Quiesce) -> Done:
    require_administrator(state, call, "shut the cluster down")
    state.quiescing = True
    for job in [job for job in state.queue.values() if not job.completing]:
        if job.under_way or job.spec.attended:
            job.requeue_after = bool(job.spec.requeue)
            lifecycle.stop(state, job, JobState.REQUEUED if job.requeue_after else JobState.CANCELLED)
    if any(state.occupants[name] for name in state.linked):
        raise Wait(ANY_JOB)
    return Done()
