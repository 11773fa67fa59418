"""`scontrol suspend` and `resume`. They are for administrators, since they stop a job's clock."""

from batchyard.dispatcher.core import handover, pecking_order, selection, suspension
from batchyard.dispatcher.core.access import require_administrator
from batchyard.dispatcher.core.events import Asked
from batchyard.dispatcher.core.state import State
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import Job, JobState
from batchyard.transport.requests import Outcome, Resume, Suspend


def _require_under_way(job: Job) -> None:
    if job.state is JobState.PENDING:
        raise RequestError(ErrorCode.JOB_PENDING, f"job {job.ref} has not started")
    if not job.under_way:
        raise selection.ended(job)


def suspend(state: State, call: Asked, request: Suspend) -> Outcome:
    def suspend_one(job: Job) -> None:
        _require_under_way(job)
        if not suspension.can_be_stopped(state, job):
            why = "is still being set up" if job.configuring else "has a node whose release cannot suspend"
            raise RequestError(ErrorCode.JOB_NOT_RUNNING, f"job {job.ref} {why}")
        suspension.suspend(state, job, "administrator")

    require_administrator(state, call, "suspend a job")
    return selection.apply(state, call, request.filter, suspend_one)


def resume(state: State, call: Asked, request: Resume) -> Outcome:
    def resume_one(job: Job) -> None:
        _require_under_way(job)
        if job.state is not JobState.SUSPENDED:
            raise RequestError(ErrorCode.JOB_NOT_SUSPENDED, f"job {job.ref} is not suspended")
        borrowers = list(suspension.borrowers(state, job.allocation))
        if all(_yields(state, borrower, job) for borrower in borrowers):
            handover.suspend_all(state, borrowers, "preemptor")
            suspension.resume(state, job)
        elif job.suspended_for == "administrator":
            suspension.suspend(state, job, "turn")

    require_administrator(state, call, "resume a job")
    return selection.apply(state, call, request.filter, resume_one)


def _yields(state: State, borrower: Job, lender: Job) -> bool:
    lower = pecking_order.standing(borrower)
    return (
        borrower.state is JobState.RUNNING
        and suspension.can_be_stopped(state, borrower)
        and pecking_order.may_preempt(state, pecking_order.standing(lender), lower)
        and pecking_order.mode(state, lower) == "suspend"
    )
