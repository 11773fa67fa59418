"""A job's extern step, which holds its owner's ssh logins. Nodes begin it themselves, and say so."""

from batchyard.dispatcher.core import steps
from batchyard.dispatcher.core.state import State
from batchyard.model.job import Job
from batchyard.model.step import EXTERN_STEP, extern_step


def began_on(state: State, job: Job, node: str) -> None:
    """One step stands for every node that has had a login."""
    part = extern_step(job, state.occupants[node][job.id], int(state.now))
    step = state.steps.setdefault(job.id, {}).setdefault(EXTERN_STEP, part)
    if node in step.busy_nodes:
        return
    if node not in step.nodes:
        step.shares += extern_step(job, state.occupants[node][job.id], 0, len(step.shares)).shares
    step.busy_nodes += (node,)
    state.save_step(step)
    if step.stopping:
        state.send((node,), steps.end_order(step))
