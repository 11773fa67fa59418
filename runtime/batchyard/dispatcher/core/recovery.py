"""Builds the state from what the store holds."""

from batchyard.dispatcher.core import lifecycle, nodes, power, steps, suspension
from batchyard.dispatcher.core.admission import with_shared_environment
from batchyard.dispatcher.core.family import Family
from batchyard.dispatcher.core.state import State
from batchyard.model.job import Job, JobState
from batchyard.model.node import Power
from batchyard.store.records import Snapshot


def restore(state: State, snapshot: Snapshot) -> None:
    for node in state.nodes.values():
        node.responding = False
        if not node.lost:
            state.silent[node.name] = 0.0
        if node.power in (Power.SUSPENDING, Power.RESUMING):
            power.switch_to(state, node, node.power)  # its program may not have run
    state.families = {id: Family(with_shared_environment(script)) for id, script in snapshot.scripts.items()}
    for job in snapshot.jobs:
        job.expected_start, job.expected_nodes = 0, ""
        state.add(job)
    for step in snapshot.steps:
        state.steps.setdefault(step.job, {})[step.id] = step
        if step.id >= 0:
            state.attended[step.job, step.id] = 0.0
    ends = (
        (max(job.ended for job in family.records), id)
        for id, family in state.families.items()
        if not family.active
    )
    state.finished.update((id, min(0, ended - state.now)) for ended, id in sorted(ends))
    for job in state.queue.values():
        if job.state is not JobState.PENDING:
            state.switch.recover(job, steps.running(state, job))
        busy = set(job.busy_nodes)
        for share in job.allocation + job.dropped:
            if share.node in busy:
                state.occupants[share.node][job.id] = (
                    suspension.without_cpus(share) if job.suspended_for else share
                )
    stored, from_backup = set(state.nodes), any(node.restored for node in state.nodes.values())
    nodes.apply_manifest(state, state.manifest)
    for name in state.nodes.keys() - stored:
        state.nodes[name].restored = from_backup  # added since the backup, it may be running jobs too
    state.pool.awaited = state.pool.mask(
        name for name, node in state.nodes.items() if node.availability == "not_responding"
    )
    for job in list(state.queue.values()):
        _resume(state, job)


def _resume(state: State, job: Job) -> None:
    if job.spec.attended and not job.completing:
        state.attended[job.id, None] = 0.0
    if job.under_way:
        state.timers.set(job.id, state.now)
    if job.suspended_for:
        suspension.follow(state, job)
    if job.configuring:
        job.switch_data, switch_ready = state.switch.start_job(job)
        state.unready[job.id] = {*job.busy_nodes, *(() if switch_ready else (None,))}
    if job.completing and not job.busy_nodes:
        lifecycle.leave_switch(state, job)
