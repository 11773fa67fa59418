"""What accounting knows of a job. The merger keeps it in the merged file, which then explains itself."""

import time
from collections.abc import Iterable

from batchyard.model.job import Job
from batchyard.model.record import Record
from batchyard.model.resources import total
from batchyard.model.step import Step


class Facts(Record, frozen=True):
    """Memory is in MiB, and times in seconds."""

    id: int
    label: str
    cluster: str
    name: str
    user: str
    group: str
    state: str
    status: int
    started: int
    elapsed: int
    time_limit: int
    """0 is none."""
    nodes: tuple[str, ...]
    cpus: int
    memory: int
    gpus: int
    cpus_per_task: int
    cpu_seconds: float
    peak_memory: float
    """Of the hungriest step, on all its nodes together."""
    peak_node_memory: float

    @property
    def running(self) -> bool:
        return self.state in ("RUNNING", "SUSPENDED")


def facts_of(job: Job, steps: Iterable[Step], cluster: str) -> Facts:
    own = [step for step in steps if (step.job, step.attempt) == (job.id, job.attempt)]
    held = total(job.allocation) if job.allocation else job.requested
    on_one_node = (
        max(step.usage.max_rss, step.usage.total_rss / len(step.shares)) for step in own if step.shares
    )
    return Facts(
        id=job.id,
        label=str(job.ref),
        cluster=cluster,
        name=job.spec.name,
        user=job.owner.user,
        group=job.owner.group,
        state=job.state.value,
        status=job.status,
        started=job.started,
        elapsed=job.started
        and max(
            0,
            (job.ended or int(time.time())) - job.started - job.ready_after - job.time_suspended(time.time()),
        ),
        time_limit=60 * (job.spec.time_limit or 0),
        nodes=tuple(job.nodes),
        cpus=held.cpus,
        memory=held.memory,
        gpus=held.gpus,
        cpus_per_task=job.spec.resources.cpus_per_task or 1,
        cpu_seconds=sum(step.usage.user_seconds + step.usage.system_seconds for step in own),
        peak_memory=max((step.usage.total_rss for step in own), default=0) / 2**20,
        peak_node_memory=max(on_one_node, default=0) / 2**20,
    )
