"""`scontrol update job`. Each job's change is checked whole before any of it is made."""

import math
from typing import Any

from msgspec.structs import replace

from batchyard.dispatcher.core import (
    accounts,
    admission,
    alternatives,
    dependencies,
    entitlement,
    lifecycle,
    partition_states,
    reservations,
    selection,
    site_policy,
)
from batchyard.dispatcher.core.access import require_administrator
from batchyard.dispatcher.core.events import Asked
from batchyard.dispatcher.core.fit import requested
from batchyard.dispatcher.core.state import State
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import Job, JobChange, JobSpec, JobState
from batchyard.model.limits import MAX_NUMBER
from batchyard.model.resources import Resources
from batchyard.model.units import UNLIMITED
from batchyard.transport.requests import Outcome, Update

_ANY_TIME = ("name", "comment", "requeue", "mail_events", "mail_user", "nice", "priority")
_WHILE_PENDING = (
    "account",
    "qos",
    "wckey",
    "partition",
    "reservation",
    "begin",
    "dependency",
    "licenses",
    "time_min",
    "deadline",
    "workdir",
)
_STREAMS = ("stdout", "stderr")
_RESOURCES = (
    "excluded_nodes", "tasks", "cpus_per_task", "memory_per_node", "memory_per_cpu", "constraint", "prefer",
    "tmp_disk", "contiguous", "switches", "switch_wait", "min_cpus_per_node", "tasks_per_node",
)  # fmt: skip


def update(state: State, call: Asked, request: Update) -> Outcome:
    dependencies.recall(state, call, [request.change.dependency])
    site_policy.review(state, call, request.filter, lambda job: _proposal(state, call, job, request.change))
    return selection.apply(state, call, request.filter, lambda job: _update(state, call, job, request.change))


def _given(change: JobChange, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(change, name)) is not None}


def _proposal(state: State, call: Asked, job: Job, change: JobChange) -> JobSpec:
    """As the caller asks for it, before the site's policy and the checks."""
    spec = replace(job.spec, time_limit=_time_limit(state, call, job, change), **_given(change, _ANY_TIME))
    if job.state is JobState.PENDING:
        return _pending_spec(replace(spec, hold=job.hold is not None, partition=job.shown_partition), change)
    return spec


def _update(state: State, call: Asked, job: Job, change: JobChange) -> None:
    if job.completing:
        raise selection.ended(job)
    pending = job.state is JobState.PENDING
    if change.partition == job.shown_partition:
        change = replace(change, partition=None)
    if not pending and (names := _given(change, (*_WHILE_PENDING, *_RESOURCES, *_STREAMS, "gres", "cpus"))):
        raise RequestError(ErrorCode.JOB_NOT_PENDING, f"{min(names)} cannot change once a job has started")
    asked = _proposal(state, call, job, change)
    spec = site_policy.revise(state, call, job, asked, (*_ANY_TIME, "time_limit"))
    # What the policy has set is checked as if the caller had.
    revised = (name for name in _ANY_TIME + _WHILE_PENDING if getattr(spec, name) != getattr(asked, name))
    change = replace(change, **{name: getattr(spec, name) for name in revised})
    if change.nice is not None and change.nice < min(0, job.spec.nice):
        require_administrator(state, call, "give a negative nice value")
    if change.priority is not None:
        require_administrator(state, call, "set a priority; its owner may raise a job's nice value")
    if change.throttle is not None and job.array_id is None:
        raise RequestError(ErrorCode.INVALID_ARRAY, f"job {job.ref} is not an array")
    admission.check_texts(spec)
    keep = None if pending else _nodes_to_keep(job, change)
    if change.partition is not None:
        spec = partition_states.admit(state, spec)
    if pending:
        spec = admission.complete(state, spec, batch=job.batch)
    if change.account is not None or change.wckey is not None or change.qos is not None:
        spec = accounts.with_default_qos(
            state, job.owner.user, accounts.with_defaults(state, job.owner.user, spec)
        )
    if pending and spec.reservation:
        spec = reservations.admit(state, spec, job.owner)
    spec = alternatives.updated(job.spec, spec)
    if pending:
        spec = entitlement.admit_change(state, job, spec)
    if change.dependency:
        dependencies.check(state, change.dependency, call.history)
        dependencies.check_acyclic(state, job, change.dependency)

    if spec.time_limit != job.spec.time_limit:
        job.wanted_time = None
        job.notices = tuple(lifecycle.WARNINGS.intersection(job.notices) if job.grace_until else ())
        state.pool.version += 1
        state.may_schedule = True
    state.to_review.update(dict.fromkeys(sorted(state.dependents.pop((job.owner.uid, job.spec.name), ()))))
    state.leave(job)
    job.spec = replace(spec, requeue=job.batch and spec.requeue)
    state.enter(job)
    if not spec.reservation:
        job.reservation_id = 0
    if change.throttle is not None:
        job.throttle = change.throttle
    if pending and change.priority:
        job.hold = None
    if pending:
        job.requested = requested(state, spec)
    if change.dependency:
        dependencies.attach(state, job, change.dependency, call.history, state.next_job_id)
    if keep and len(keep) < len(job.allocation):
        lifecycle.resize(state, job, keep)
    state.timers.set(job.id, state.now)
    state.to_review[job.id] = None
    state.save(job)


def _time_limit(state: State, call: Asked, job: Job, change: JobChange) -> int:
    old = job.spec.time_limit or UNLIMITED
    new = old if change.time_limit is None else change.time_limit
    if change.end is not None:
        if not job.under_way or change.end < state.now:
            raise RequestError(
                ErrorCode.INVALID_TIME_LIMIT, "only a running job's end is set, and in the future"
            )
        began = job.started + job.ready_after + job.time_suspended(state.now)
        new = min(max(1, math.ceil((change.end - began) / 60)), MAX_NUMBER)
    if change.time_limit_increase and old != UNLIMITED:
        new = old + change.time_limit_increase
        if not 0 < new <= MAX_NUMBER:
            raise RequestError(
                ErrorCode.INVALID_TIME_LIMIT, f"job {job.ref}'s limit cannot change by that much"
            )
    if old != UNLIMITED and (new == UNLIMITED or new > old):
        require_administrator(state, call, "raise a time limit")
    return new


def _pending_spec(spec: JobSpec, change: JobChange) -> JobSpec:
    asked = spec.resources
    if change.memory_per_node is not None or change.memory_per_cpu is not None:
        asked = replace(asked, memory_per_node=None, memory_per_cpu=None, memory_per_gpu=None)
    if change.cpus_per_task:
        asked = replace(asked, cpus_per_gpu=None)
    if change.gres is not None:
        asked = asked.with_gres(change.gres)
        if not asked.wants_gpus:
            asked = replace(asked, cpus_per_gpu=None, memory_per_gpu=None, tasks_per_gpu=None)
    if change.node_count:
        tasks = asked.tasks and max(asked.tasks, change.node_count)
        asked = replace(asked, min_nodes=change.node_count, max_nodes=change.max_nodes, tasks=tasks)
    if change.nodes is not None:
        asked = replace(asked, required_nodes=change.nodes)
    asked = replace(asked, **_given(change, _RESOURCES))
    if not change.tasks and (change.node_count or change.tasks_per_node) and _fills_its_nodes(spec.resources):
        asked = replace(asked, tasks=(asked.min_nodes or 1) * (asked.tasks_per_node or 1))
    if change.cpus:
        asked = _with_cpus(asked, change.cpus)
    streams = replace(spec.streams, **_given(change, _STREAMS))
    return replace(spec, resources=asked, streams=streams, **_given(change, _WHILE_PENDING))


def _fills_its_nodes(asked: Resources) -> bool:
    """Whether its number of tasks is just what its tasks for each node come to."""
    return asked.tasks == (asked.min_nodes or 1) * (asked.tasks_per_node or 0)


def _with_cpus(asked: Resources, cpus: int) -> Resources:
    tasks = asked.tasks or (asked.min_nodes or 1) * (asked.tasks_per_node or 1)
    if cpus % tasks:
        raise RequestError(ErrorCode.INVALID_REQUEST, f"{cpus} CPUs cannot be divided among {tasks} tasks")
    return replace(asked, cpus_per_task=cpus // tasks, cpus_per_gpu=None)


def _nodes_to_keep(job: Job, change: JobChange) -> list[str] | None:
    nodes = job.nodes
    if change.nodes is not None:
        if not set(change.nodes).issubset(nodes) or nodes[0] not in change.nodes:
            raise RequestError(
                ErrorCode.INVALID_NODE, f"job {job.ref} can only give nodes up, and must keep {nodes[0]}"
            )
        return list(set(change.nodes))
    if change.node_count and change.node_count > len(nodes):
        raise RequestError(ErrorCode.INVALID_NODE_COUNT, "a running job cannot grow")
    return nodes[: change.node_count] if change.node_count else None
