"""One submission: a job, or an array with all its records."""

from batchyard.model import indexes
from batchyard.model.indexes import Indexes
from batchyard.model.job import Job, JobState, Script


class Family:
    __slots__ = (
        "active",
        "by_task",
        "failed",
        "groups",
        "pending",
        "promised",
        "records",
        "script",
        "throttled",
    )

    def __init__(self, script: Script | None) -> None:
        self.script = script
        self.records: list[Job] = []
        self.by_task: dict[int, Job] = {}
        self.groups: dict[int, Job] = {}
        """The records that stand for several tasks."""
        self.throttled: dict[int, None] = {}
        """Records that wait only for the throttle."""
        self.pending = self.active = self.failed = 0
        """Numbers of records."""
        self.promised = 0
        """Pending tasks that have claimed a place, and so count as running."""

    @property
    def running(self) -> int:
        return self.active - self.pending + self.promised

    def tally(self, job: Job, sign: int) -> None:
        if job.active:
            self.active += sign
            self.pending += sign * (job.state is JobState.PENDING)
        elif job.state is not JobState.COMPLETED:
            self.failed += sign

    def index(self, job: Job) -> None:
        """Call when a record is added, or has lost tasks."""
        if (task := job.array_task) is not None:
            self.groups.pop(job.id, None)
            self.by_task[task] = job
        elif job.array_tasks:
            self.groups[job.id] = job

    def holder(self, task: int) -> Job | None:
        groups = (job for job in self.groups.values() if indexes.contains(job.array_tasks, task))
        return self.by_task.get(task) or next(groups, None)

    def holders(self, tasks: Indexes) -> list[tuple[Job, Indexes]]:
        """The records that have any of these tasks, each with those that it has."""
        wanted = set(indexes.members(tasks))
        found = [
            (self.by_task[task], indexes.single(task)) for task in sorted(wanted) if task in self.by_task
        ]
        shared = ((job, indexes.common(job.array_tasks, wanted)) for job in self.groups.values())
        return found + [(job, common) for job, common in shared if common]
