"""A job as the Python API reports it."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

from batchyard.model import indexes
from batchyard.model.job import Job, JobState, Reason


@dataclass(frozen=True, slots=True)
class JobInfo:
    """One job, or one task of an array."""

    id: int
    """What `submit` returned. An array's tasks share it."""
    array_task: int | None
    name: str
    user: str
    partition: str
    state: JobState
    reason: str | None
    """Why it waits, or why it failed."""
    exit_code: int | None
    """None unless it has run and ended. As in `subprocess`, -N stands for signal N."""
    nodes: tuple[str, ...]
    submitted: datetime
    started: datetime | None
    ended: datetime | None

    @property
    def label(self) -> str:
        """`12`, or `12_3` for an array's task."""
        return str(self.id) if self.array_task is None else f"{self.id}_{self.array_task}"

    @property
    def ok(self) -> bool:
        return self.state == JobState.COMPLETED


def describe(jobs: Iterable[Job]) -> list[JobInfo]:
    """In order of id and task."""
    found = [_describe(job, task) for job in jobs for task in _tasks(job)]
    return sorted(found, key=lambda info: (info.id, info.array_task or 0))


def _tasks(job: Job) -> Iterable[int | None]:
    return indexes.members(job.array_tasks) if job.array_tasks else [None]


def _describe(job: Job, task: int | None) -> JobInfo:
    ran = job.started and job.allocation and job.state != JobState.PENDING
    return JobInfo(
        id=job.family,
        array_task=task,
        name=job.spec.name,
        user=job.owner.user,
        partition=job.shown_partition,
        state=job.shown_state,
        reason=None if job.reason == Reason.NONE else job.reason.value,
        exit_code=_exit_code(job.status) if ran and not job.active else None,
        nodes=tuple(job.nodes),
        submitted=datetime.fromtimestamp(job.submitted, UTC),
        started=datetime.fromtimestamp(job.started, UTC) if ran else None,
        ended=None if job.active else datetime.fromtimestamp(job.ended, UTC),
    )


def _exit_code(status: int) -> int:
    return -os.WTERMSIG(status) or os.WEXITSTATUS(status)
