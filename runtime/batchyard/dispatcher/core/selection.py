"""From the ids and filters of a request to job records."""

from collections.abc import Callable

from batchyard.dispatcher.core.access import may_control, require_control
from batchyard.dispatcher.core.events import Asked
from batchyard.dispatcher.core.state import State
from batchyard.model import indexes
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.filters import JobFilter
from batchyard.model.indexes import Indexes
from batchyard.model.job import Job, JobRef
from batchyard.transport.requests import Failure, Outcome


def unknown(job: JobRef | int) -> RequestError:
    return RequestError(ErrorCode.INVALID_JOB, f"there is no job {job}")


def ended(job: Job) -> RequestError:
    return RequestError(ErrorCode.JOB_FINISHED, f"job {job.ref} has ended")


def resolve(state: State, ref: JobRef) -> list[tuple[Job, Indexes]]:
    """The records that it names, each with the array tasks that are meant."""
    family = state.families.get(ref.id)
    if ref.tasks is not None:
        return family.holders(ref.tasks) if family else []
    records = family.records if family else [state.jobs[ref.id]] if ref.id in state.jobs else []
    return [(job, job.array_tasks) for job in records]


def one(state: State, ref: JobRef) -> Job:
    """The record with that very id, or the one that holds that task."""
    if ref.tasks is None and ref.id in state.jobs:
        return state.jobs[ref.id]
    for job, _ in resolve(state, ref):
        return job
    raise unknown(ref)


def controlled(state: State, call: Asked, ref: JobRef) -> Job:
    job = one(state, ref)
    require_control(state, call, job)
    return job


def apply(
    state: State, call: Asked, wanted: JobFilter, action: Callable[[Job], None], *, finished: bool = False
) -> Outcome:
    """Does something to each job that the caller names and controls. With `finished`, to ended ones too."""
    sift = wanted.sieve()
    failures: list[Failure] = []
    done: set[int] = set()

    def attempt(job: Job, tasks: Indexes) -> None:
        try:
            job = state.split(job, tasks) if tasks else job
            before = job.spec
            action(job)
            done.add(job.id)
            call.touched.append((job, before))
        except RequestError as error:
            failures.append(Failure(error.code, error.detail, str(job.ref)))

    if not wanted.refs:
        for job in sift(state.queue.values()):
            if may_control(state, call, job):
                attempt(job, ())
    for ref in wanted.refs:
        try:
            named = resolve(state, ref)
            if not named:
                raise unknown(ref)
            require_control(state, call, named[0][0])
            targets = [(job, tasks) for job, tasks in named if job.active or finished]
            if not targets and done.isdisjoint(job.id for job, _ in named):
                raise ended(named[0][0])
        except RequestError as error:
            failures.append(Failure(error.code, error.detail, str(ref)))
            continue
        for job, tasks in targets:
            if job.id not in done and sift((job,)):
                attempt(job, tasks)
    return Outcome(len(done), tuple(failures), tuple(call.notes))


def check_refs(refs: tuple[JobRef, ...], limit: int) -> None:
    if sum(indexes.count(ref.tasks) for ref in refs if ref.tasks) > limit:
        raise RequestError(ErrorCode.TOO_LARGE, f"a request may name at most {limit} array tasks")
    if not all(indexes.is_ordered(ref.tasks) for ref in refs if ref.tasks):
        raise RequestError(ErrorCode.INVALID_ARRAY, "array indexes must ascend")
