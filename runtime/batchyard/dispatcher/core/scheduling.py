"""Decides which pending jobs the scheduler plugin sees, and starts those that it picks."""

import time
from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from batchyard.dispatcher.core import (
    claims,
    dependencies,
    fit,
    handover,
    lifecycle,
    limits,
    mail,
    network,
    partition_states,
    pecking_order,
    preemption,
    priority,
    reservations,
    starting,
    time_range,
    turns,
)
from batchyard.dispatcher.core.outlook import Outlook
from batchyard.dispatcher.core.state import State
from batchyard.model.job import Job, JobState, Reason
from batchyard.model.manifest import Partition
from batchyard.plugins.sched.interface import Candidate, Start
from batchyard.plugins.sched.pool import Pool

_STEPS_AT_ONCE = 128
"""Starts and refusals, before requests get a turn."""
_LOOK_EVERY_SECONDS = 30
_URGENT = ("starts", "preempt")


def advance(state: State) -> None:
    while state.to_review or state.may_schedule:
        due, state.to_review = state.to_review, {}
        for id in due:
            job = state.queue.get(id)
            if job and job.state is JobState.PENDING:
                _review(state, job)
        may_schedule, state.may_schedule = state.may_schedule, False
        if may_schedule and not state.quiescing and state.lending.earmarks:
            handover.settle(state)
        if may_schedule and not state.quiescing and "starts" not in state.background:
            _take_turns(state)


def tick(state: State) -> None:
    """A plugin's order may change with time alone."""
    reservations.tick(state)
    if state.pool.awaited and state.uptime >= state.manifest.spec.timeouts.message:
        state.pool.awaited, state.may_schedule = 0, True
    if state.lending.configured and not state.quiescing:
        preemption.tick(state)
        turns.tick(state)
    if state.uptime - state.scheduled_uptime >= _LOOK_EVERY_SECONDS:
        state.may_schedule = True


def _take_turns(state: State) -> None:
    steps, began, state.scheduled_uptime = 0, time.perf_counter(), state.uptime
    for chosen in islice(state.scheduler.starts(state.pool, Outlook(state, starting.admits)), _STEPS_AT_ONCE):
        steps += 1
        if chosen:
            starting.start(state, *chosen)
    state.cycles.main.count(state.now, steps, len(state.queue), time.perf_counter() - began)
    _explain(state)
    if state.lending.configured and steps < _STEPS_AT_ONCE:
        preemption.consider(state)
    if steps == _STEPS_AT_ONCE:
        state.background["starts"] = _carry_on(state)
    elif "backfill" in state.background:
        state.look_again = True
    elif search := state.scheduler.look_ahead(state.pool, Outlook(state, starting.admits)):
        state.background["backfill"] = _look_ahead(state, state.pool, search)


def _carry_on(state: State) -> Iterator[None]:
    state.may_schedule = True
    yield from ()


def _look_ahead(state: State, pool: Pool, search: Iterator[Start | None]) -> Iterator[None]:
    began, steps, state.look_again = state.now, 0, state.pool is not pool
    for chosen in search if state.pool is pool and not state.quiescing else ():
        steps += 1
        if chosen and starting.start(state, *chosen):
            state.cycles.backfilled += 1
        yield
        while state.to_review or state.may_schedule or not state.background.keys().isdisjoint(_URGENT):
            yield  # those whose turn it is come first
        if state.pool is not pool or state.quiescing:
            break
    if steps:
        state.cycles.backfill.count(began, steps, len(state.queue), state.now - began)
    state.may_schedule |= state.look_again


def _review(state: State, job: Job) -> None:
    if state.lending.claims and claims.stands(state, job):
        return
    lifecycle.withdraw(state, job)
    spec, before = job.spec, (Reason.PRIORITY if job.reason is Reason.RESOURCES else job.reason, job.eligible)
    if spec.deadline:
        last_chance = spec.deadline - 60 * spec.shortest
        if state.now >= last_chance + 1:
            lifecycle.stop(state, job, JobState.DEADLINE, Reason.DEADLINE)
            return
        state.timers.set(job.id, last_chance + 1)
    unmet = dependencies.obstacle(state, job)
    if unmet is Reason.DEPENDENCY_NEVER and "INVALID_DEPEND" not in job.notices:
        job.notices += ("INVALID_DEPEND",)
        state.save(job)
        mail.happened(state, job, "INVALID_DEPEND", "Invalid dependency")
    if unmet is Reason.DEPENDENCY_NEVER and spec.kill_on_invalid_dependency:
        lifecycle.stop(state, job, JobState.CANCELLED, Reason.DEPENDENCY)
        return
    if job.hold or unmet:
        job.eligible = 0
    elif not 0 < job.eligible <= state.now or spec.begin > state.now:
        job.eligible = max(spec.begin, int(state.now))
    ranked = [(priority.of(state, job, each), each) for each in state.partitions_of(job)]
    job.priority = 0 if job.hold else max([points for points, _ in ranked], default=1)
    job.reason = job.hold or unmet or _not_yet(state, job) or _offer(state, job, ranked)
    if job.reason is not Reason.PRIORITY:
        job.expected_start, job.expected_nodes = 0, ""
        starting.pass_on(state, job)
    if before != (job.reason, job.eligible):
        state.save(job)


def _not_yet(state: State, job: Job) -> Reason | None:
    if job.spec.begin > state.now:
        state.timers.set(job.id, job.spec.begin)
        return Reason.BEGIN_TIME
    return reservations.obstacle(state, job) if job.spec.reservation else None


def _offer(state: State, job: Job, ranked: list[tuple[int, Partition]]) -> Reason:
    """To the scheduler, in each partition that would take it. A passing reason goes before a lasting one."""
    obstacles: list[Reason] = []
    passing = None
    for points, partition in ranked:
        if reason := obstacle(state, job, partition):
            obstacles.append(reason)
        elif reason := starting.gate(state, job, partition, None):
            obstacles.append(reason)
            passing = passing or reason
        else:
            state.scheduler.add(candidate(state, job, partition, points))
    if len(obstacles) < len(ranked):
        return Reason.PRIORITY
    return passing or (obstacles[0] if obstacles else Reason.PARTITION_CONFIG)


def obstacle(state: State, job: Job, partition: Partition) -> Reason | None:
    """What no other job's end can lift."""
    return (
        partition_states.obstacle(partition)
        or limits.obstacle(state, job, partition)
        or fit.obstacle(state, job.spec.in_partition(partition.name), limits.as_seen(state, job, partition))
    )


def candidate(state: State, job: Job, partition: Partition, points: int) -> Candidate:
    spec, bounds = job.spec.in_partition(partition.name), limits.as_seen(state, job, partition)
    minutes = time_range.longest(spec, bounds)
    asked = network.without_lapsed_switches(state, job, spec.resources)
    if partition.exclusive and not asked.exclusive:
        asked = replace(asked, exclusive=True)
    if most := bounds.max_nodes:
        asked = replace(asked, max_nodes=min(most, asked.max_nodes or asked.min_nodes or most))
    order = (
        -pecking_order.reach(state, spec.qos),
        -partition.priority_tier,
        -points,
        job.family,
        job.array_tasks[0][0] if job.array_tasks else 0,
    )
    return Candidate(
        job.id,
        order,
        partition.name,
        asked,
        minutes,
        spec.reservation,
        job.eligible,
        spec.time_min,
        spec.licenses,
    )


def _explain(state: State) -> None:
    for id, reason in state.scheduler.reasons().items():
        starting.show(state, state.queue[id], reason)
