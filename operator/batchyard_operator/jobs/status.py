"""A BatchJob's next status, from its last and from what has happened."""

import os
from collections.abc import Iterator

from msgspec.structs import replace

from batchyard.model import filenames, hostlist
from batchyard.model.job import Job, JobState, Reason
from batchyard.model.summary import Summary
from batchyard_operator.api import timestamp
from batchyard_operator.jobs.kind import ArrayCounts, BatchJobStatus, OwnState

APPLIED = "Applied"
NEW = BatchJobStatus(OwnState.WAITING, "Submitting")
_NOT_FOUND, _NOT_READY = "ClusterNotFound", "ClusterNotReady"
_MAX_MESSAGE = 1024
_ON_NODES = (JobState.CONFIGURING, JobState.RUNNING, JobState.SUSPENDED, JobState.COMPLETING)
_NOT_LAUNCHED = "the script could not be started: usually the job's user cannot open its input or output file"


def camel(word: str) -> str:
    return word.title().replace("_", "")


def waiting(status: BatchJobStatus, reason: str, message: str) -> BatchJobStatus:
    return replace(status, state=OwnState.WAITING, reason=reason, message=message[:_MAX_MESSAGE])


def ended(status: BatchJobStatus, state: OwnState, reason: str, message: str) -> BatchJobStatus:
    return replace(
        status, state=state, reason=reason, message=message[:_MAX_MESSAGE], completion_time=timestamp()
    )


def unreachable(status: BatchJobStatus, cluster: str, uid: str | None) -> BatchJobStatus:
    """For an unfinished job whose cluster does not answer. `uid` is None if there is no such cluster."""
    if status.job_id is None and uid is None:
        return waiting(status, _NOT_FOUND, f"this namespace has no BatchCluster {cluster}")
    if status.job_id is None and status.reason in (NEW.reason, _NOT_FOUND):
        return waiting(status, _NOT_READY, f"the dispatcher of {cluster} does not answer yet")
    if status.job_id is None or status.cluster_uid == uid:
        return status
    reason, message = (
        ("ClusterRecreated", f"{cluster} has been recreated, and has yet to say whether it kept the job")
        if uid
        else (
            "ClusterDeleted",
            f"{cluster} has been deleted; recreated on the same store, it keeps its queue",
        )
    )
    return replace(status, state=OwnState.UNKNOWN, reason=reason, message=message)


def lost(status: BatchJobStatus, cluster: str, uid: str) -> BatchJobStatus:
    if status.cluster_uid == uid:
        return ended(status, OwnState.LOST, "JobNotFound", f"the store of {cluster} no longer has the job")
    return ended(status, OwnState.LOST, "ClusterRecreated", f"{cluster} has been recreated without the job")


def mirrored(status: BatchJobStatus, summary: Summary, cluster_uid: str) -> BatchJobStatus:
    job = summary.job
    ran = bool(job.allocation)
    return replace(
        status,
        state=job.shown_state.value,
        reason=None if job.reason is Reason.NONE else job.reason.value,
        message=_NOT_LAUNCHED
        if (job.state, job.reason) == (JobState.FAILED, Reason.LAUNCH_FAILURE)
        else None,
        job_id=job.family,
        cluster_uid=cluster_uid,
        nodes=hostlist.compress(job.nodes) or None,
        exit_code=_exit_code(job) if ran and summary.ended else None,
        restarts=job.attempt or None,
        array=_counts(summary) if job.array_id else None,
        start_time=timestamp(summary.started) if summary.started else None,
        completion_time=timestamp(summary.ended) if summary.ended else None,
        output_path=filenames.batch_paths(job)[1] if ran else None,
        output_tail=status.output_tail if summary.ended else None,
    )


def _exit_code(job: Job) -> int | None:
    if job.reason is Reason.LAUNCH_FAILURE or job.state is JobState.NODE_FAIL:
        return None
    code = os.waitstatus_to_exitcode(job.status)
    return code if code >= 0 else 128 - code


def _counts(summary: Summary) -> ArrayCounts:
    tasks = summary.tasks
    total, pending, succeeded = (
        sum(tasks.values()),
        tasks.get(JobState.PENDING, 0),
        tasks.get(JobState.COMPLETED, 0),
    )
    running = sum(tasks.get(state, 0) for state in _ON_NODES)
    return ArrayCounts(
        total, pending, running, succeeded, total - pending - running - succeeded, summary.job.array_task
    )


def last_lines(data: bytes, count: int) -> str:
    lines = data.decode(errors="replace").removesuffix("\n").split("\n")
    return "\n".join(lines[-count:]) + "\n" * data.endswith(b"\n")


def facts(status: BatchJobStatus, refusal: str) -> Iterator[tuple[str, bool, str, str]]:
    """Its conditions. As for a batch/v1 Job, Complete and Failed appear only once they hold."""
    reason, message = status.reason or camel(status.state), status.message or ""
    if status.job_id:
        yield "Accepted", True, "Submitted", ""
    else:
        yield "Accepted", False, reason, message
    if refusal:
        yield APPLIED, False, "ChangeRefused", refusal
    if status.completion_time:
        yield "Complete" if status.state == JobState.COMPLETED else "Failed", True, reason, message
