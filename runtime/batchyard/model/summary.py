"""A submission at a glance, for programs that mirror it elsewhere."""

from collections import Counter
from collections.abc import Sequence

from batchyard.model.job import Job, JobState
from batchyard.model.record import Record


class Summary(Record, frozen=True):
    job: Job
    """The record that says most: a running one, else a waiting one, else the worst end."""
    tasks: dict[JobState, int]
    """Array tasks, or the one job, by shown state."""
    started: int
    ended: int
    """0 until all have ended."""


def badness(job: Job) -> tuple[bool, int, int]:
    """Orders an array's ends. Of equal ones, the first task's counts."""
    return job.state is not JobState.COMPLETED, job.status, -job.array_tasks[0][0] if job.array_tasks else 0


def summarise(records: Sequence[Job]) -> Summary:
    tasks: Counter[JobState] = Counter()
    for job in records:
        tasks[job.shown_state] += job.task_count
    telling = max(records, key=lambda j: (j.active, j.active and bool(j.busy_nodes), badness(j)))
    started = min((job.started for job in records if job.started), default=0)
    return Summary(telling, dict(tasks), started, 0 if telling.active else max(job.ended for job in records))
