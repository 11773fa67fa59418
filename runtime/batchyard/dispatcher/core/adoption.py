"""After a restore from backup, takes over the jobs that nodes are running, instead of killing them.

A restore leaves every job of the backup's queue pending and held. Each node is then believed once, at its
next registration, about what it runs.
"""

from msgspec.structs import replace

from batchyard.dispatcher.core import lifecycle, suspension
from batchyard.dispatcher.core.family import Family
from batchyard.dispatcher.core.state import State
from batchyard.model import indexes
from batchyard.model.job import Job, JobState
from batchyard.model.node import Node
from batchyard.transport.orders import HeldJob


def adopt(state: State, node: Node, held: HeldJob) -> None:
    if held.record is None or node.name not in held.record.nodes:
        return
    if held.job not in state.occupants[node.name] and not _adopt_job(state, held.record):
        return
    job = state.jobs[held.job]
    for step in held.step_records:
        # The first of a step's nodes to return brings it for all that have yet to.
        if step.id not in state.steps.get(job.id, {}) and job.attempt == step.attempt:
            step.busy_nodes = tuple(name for name in step.nodes if state.nodes[name].restored)
            state.steps.setdefault(job.id, {})[step.id] = step
            state.save_step(step)
            job.next_step = max(job.next_step, step.id + 1)
            if step.id >= 0:
                state.attended[job.id, step.id] = state.uptime
    state.switch.recover(job, state.steps.get(job.id, {}).values())
    state.save(job)


def _adopt_job(state: State, job: Job) -> bool:
    known = state.jobs.get(job.id)
    waiting = all(name in state.nodes and state.nodes[name].restored for name in job.nodes)
    if not waiting or (known and known.busy_nodes):
        return False
    if job.family not in state.families:
        state.families[job.family] = Family(None)
        state.changes.submitted[job.family] = None
    family = state.families[job.family]
    if known:
        _discard(state, known)
        if known.attempt == job.attempt:  # or new steps would replace the records of earlier ones
            job.next_step = max(job.next_step, known.next_step)
        if known.segment != job.segment:
            state.changes.closed_rows.append(replace(known, state=JobState.REQUEUED, ended=job.submitted))
    elif job.array_task is not None and (group := family.holder(job.array_task)):
        _take_task(state, group, job.array_task)
    job.state = JobState.SUSPENDED if job.suspended_for else JobState.RUNNING
    job.completing, job.configuring, job.dropped = False, False, ()
    job.busy_nodes = tuple(job.nodes)
    if family.script is None:
        job.spec = replace(job.spec, requeue=False)
    state.add(job)
    state.finished.pop(job.family, None)
    state.next_job_id = max(state.next_job_id, job.id + 1)
    for share in job.allocation:
        lifecycle.occupy(state, job, share)
    if job.suspended_for:
        state.changes.suspensions[job.id, job.attempt, job.suspended_at] = 0
        suspension.follow(state, job)
    if job.spec.attended:
        state.attended[job.id, None] = state.uptime
    state.timers.set(job.id, state.now)
    return True


def _discard(state: State, job: Job) -> None:
    family = state.families[job.family]
    lifecycle.withdraw(state, job)
    state.leave(job)
    family.records.remove(job)
    family.groups.pop(job.id, None)


def _take_task(state: State, group: Job, task: int) -> None:
    if group.task_count > 1 and group.active:
        group.array_tasks = indexes.without(group.array_tasks, indexes.single(task))
        state.queued_tasks -= 1
        state.families[group.family].index(group)
        state.save(group)
