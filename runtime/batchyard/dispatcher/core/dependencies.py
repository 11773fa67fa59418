"""Dependencies between jobs. A job is looked at again only when something that it waits for has changed."""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto

from msgspec.structs import replace

from batchyard.dispatcher.core.events import Asked
from batchyard.dispatcher.core.family import Family
from batchyard.dispatcher.core.state import State
from batchyard.model import indexes
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.filters import JobFilter
from batchyard.model.job import Condition, Dependency, Job, JobRef, JobState, Reason
from batchyard.model.limits import MAX_DEPENDENCIES
from batchyard.transport.requests import GetHistory


class _Verdict(Enum):
    MET = auto()
    WAIT = auto()
    NEVER = auto()


def recall(state: State, call: Asked, dependencies: Iterable[Dependency | None]) -> None:
    """Fetches the history of jobs that are depended on but no longer in memory."""
    ids = {condition.job for each in dependencies if each for condition in each.conditions}
    forgotten = tuple(JobRef(id) for id in sorted(ids) if 0 < id < state.next_job_id and id not in state.jobs)
    if forgotten:
        call.history = call.recall(GetHistory(JobFilter(forgotten))).jobs


def check(state: State, dependency: Dependency, history: Sequence[Job]) -> None:
    if len(dependency.conditions) > MAX_DEPENDENCIES:
        raise RequestError(ErrorCode.TOO_LARGE, f"a job may depend on at most {MAX_DEPENDENCIES} others")
    recalled = {job.id for job in history}
    for condition in dependency.conditions:
        known = condition.job in state.jobs or condition.job in recalled
        if not known and condition.kind in ("afterok", "afternotok", "aftercorr"):
            raise RequestError(ErrorCode.INVALID_DEPENDENCY, f"there is no job {condition.job} to depend on")
        if known and condition.task is not None and _targets(state, condition, history) == []:
            raise RequestError(
                ErrorCode.INVALID_DEPENDENCY, f"there is no job {condition.job}_{condition.task} to depend on"
            )


def check_acyclic(state: State, job: Job, dependency: Dependency) -> None:
    seen: set[int] = set()
    pending = list(dependency.conditions)
    while pending:
        for target in _targets(state, pending.pop(), []):
            if target is job:
                raise RequestError(ErrorCode.INVALID_DEPENDENCY, f"job {job.ref} would depend on itself")
            if target.id not in seen and target.dependency:
                seen.add(target.id)
                pending += target.dependency.conditions


def _targets(state: State, condition: Condition, history: Sequence[Job]) -> list[Job]:
    if family := state.families.get(condition.job):
        if condition.task is None:
            return family.records
        return [job] if (job := family.holder(condition.task)) else []
    if condition.job in state.jobs:
        return [state.jobs[condition.job]]
    rows = [job for job in history if condition.job in (job.id, job.family)]
    return [
        job for job in rows if condition.task is None or indexes.contains(job.array_tasks, condition.task)
    ]


def attach(
    state: State, job: Job, dependency: Dependency | None, history: Sequence[Job], issued: int
) -> None:
    """Gives a job a dependency that was checked when the ids below `issued` existed.

    An array is split where each task has its own.
    """
    if dependency and job.array_tasks and any(c.kind == "aftercorr" for c in dependency.conditions):
        parts = [state.split(job, indexes.single(task)) for task in list(indexes.members(job.array_tasks))]
    else:
        parts = [job]
    for part in parts:
        part.dependency, part.reason = None, Reason.NONE
        if dependency:
            bound = [_bind(state, part, condition, history, issued) for condition in dependency.conditions]
            unmet = tuple(dict.fromkeys(condition for condition in bound if condition))
            if unmet and not (dependency.any_of and None in bound):
                part.dependency = Dependency(unmet, dependency.any_of)
        state.to_review[part.id] = None
        state.save(part)


def _bind(
    state: State, job: Job, condition: Condition, history: Sequence[Job], issued: int
) -> Condition | None:
    """The condition by array id and task, or None if it is on no job in memory and is met."""
    if condition.kind == "singleton":
        return condition
    if condition.kind == "aftercorr" and job.array_tasks:
        corresponding = replace(condition, task=job.array_task)
        condition = corresponding if _targets(state, corresponding, history) else condition
    if condition.job >= issued:
        return None
    if target := state.jobs.get(condition.job):
        if target.family == target.id or target.array_task is None:
            return replace(condition, job=target.family)
        return replace(condition, job=target.family, task=target.array_task)
    failed = any(row.state is not JobState.COMPLETED for row in _targets(state, condition, history))
    return None if _after_end(condition, failed) is _Verdict.MET else condition


def _after_end(condition: Condition, failed: bool) -> _Verdict:
    if condition.kind in ("after", "afterany") or failed == (condition.kind == "afternotok"):
        return _Verdict.MET
    return _Verdict.NEVER


def _judge(state: State, job: Job, condition: Condition) -> _Verdict:
    if condition.kind == "singleton":
        others = (
            other for other in state.namesakes[job.owner.uid, job.spec.name].values() if other is not job
        )
        ahead = any(other.family < job.family or other.state is not JobState.PENDING for other in others)
        return _Verdict.WAIT if ahead else _Verdict.MET
    family = state.families.get(condition.job)
    if family is None:
        return _Verdict.NEVER  # had it been met, it would have been struck off before that job was forgotten
    target = None if condition.task is None else family.holder(condition.task)
    if condition.kind == "after":
        return _after_start(state, job, condition, family, target)
    if target.active if target else family.active:
        return _Verdict.WAIT
    return _after_end(condition, target.state is not JobState.COMPLETED if target else family.failed > 0)


def _after_start(
    state: State, job: Job, condition: Condition, family: Family, target: Job | None
) -> _Verdict:
    if target.state is JobState.PENDING if target else family.pending:
        return _Verdict.WAIT
    if condition.delay:
        began = max(each.started or each.ended for each in ([target] if target else family.records))
        if state.now < began + 60 * condition.delay:
            state.timers.set(job.id, began + 60 * condition.delay)
            return _Verdict.WAIT
    return _Verdict.MET


def obstacle(state: State, job: Job) -> Reason | None:
    """Strikes off the conditions that are met, and says why the job must still wait."""
    if job.dependency is None:
        return None
    verdicts = {condition: _judge(state, job, condition) for condition in job.dependency.conditions}
    unmet = tuple(condition for condition, verdict in verdicts.items() if verdict is not _Verdict.MET)
    any_of = job.dependency.any_of
    if len(unmet) < len(verdicts):
        job.dependency = Dependency(unmet) if unmet and not any_of else None
        state.save(job)
    if job.dependency is None:
        return None
    if (all if any_of else any)(verdicts[condition] is _Verdict.NEVER for condition in unmet):
        return Reason.DEPENDENCY_NEVER
    for condition in unmet:
        singleton = condition.kind == "singleton"
        key = (job.owner.uid, job.spec.name) if singleton else (condition.job, condition.task)
        if verdicts[condition] is _Verdict.WAIT:
            state.dependents.setdefault(key, set()).add(job.id)
    return Reason.DEPENDENCY


def _keys(state: State, job: Job) -> Iterator[object]:
    family = state.families[job.family]
    if not family.pending and (not family.active or job.state is JobState.RUNNING or not job.started):
        yield job.family, None
    for task in indexes.members(job.array_tasks):
        yield job.family, task
    if not job.active:
        yield job.owner.uid, job.spec.name


def notify(state: State, job: Job) -> None:
    """The job has started, or has ended for good."""
    if state.dependents:
        for key in _keys(state, job):
            state.to_review.update(dict.fromkeys(sorted(state.dependents.pop(key, ()))))
