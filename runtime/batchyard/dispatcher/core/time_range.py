"""--time-min: a job whose time limit may be lowered, so that it starts sooner."""

from msgspec.structs import replace

from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import Job, JobSpec
from batchyard.model.manifest import Partition


def wanted(spec: JobSpec, partition: Partition) -> int:
    """Its time limit, or the default."""
    if spec.time_limit is None:
        return partition.default_minutes and max(partition.default_minutes, spec.time_min)
    if 0 < spec.time_limit < spec.time_min:
        raise RequestError(ErrorCode.INVALID_TIME_MIN, "its minimum time is longer than its time limit")
    return spec.time_limit


def longest(spec: JobSpec, partition: Partition) -> int:
    minutes = spec.time_limit or 0
    return partition.max_minutes if spec.time_min and not partition.allows(minutes) else minutes


def grant(job: Job, minutes: int, now: float) -> None:
    """As it starts."""
    if deadline := job.spec.deadline:
        left = max(job.spec.shortest, int(deadline - now) // 60)
        minutes = min(minutes or left, left)
    if minutes != job.spec.time_limit:
        job.wanted_time, job.spec = job.spec.time_limit, replace(job.spec, time_limit=minutes)


def restore(job: Job) -> None:
    """Each attempt may have all the time that was asked for."""
    if job.wanted_time is not None:
        job.wanted_time, job.spec = None, replace(job.spec, time_limit=job.wanted_time)
