"""A step's life, from its launch to the last of its nodes' reports."""

from copy import copy
from hashlib import blake2b

from batchyard.dispatcher.core.state import ANY_JOB, State
from batchyard.model.job import Job, JobState
from batchyard.model.resources import Resources
from batchyard.model.step import BATCH_STEP, EXTERN_STEP, Step, StepShare, StepSpec, TaskLaunch, worst_status
from batchyard.transport.orders import EndStep, StartStep, StepEnded

_BATCH_SPEC = StepSpec("batch", Resources(min_nodes=1, tasks=1))
_OUTCOMES = {"out_of_memory": JobState.OUT_OF_MEMORY, "lost": JobState.NODE_FAIL}


def running(state: State, job: Job) -> list[Step]:
    return list(state.steps.get(job.id, {}).values())


def find(state: State, job: int, attempt: int, step: int) -> Step | None:
    found = state.steps.get(job, {}).get(step)
    return found if found and found.attempt == attempt else None


def credential(state: State, step: Step) -> bytes:
    if step.id == EXTERN_STEP:  # begun by its nodes, and with no streams to guard
        return b""
    return blake2b(f"{step.job}.{step.attempt}.{step.id}".encode(), key=state.secret, digest_size=32).digest()


def begin(
    state: State,
    job: Job,
    number: int,
    spec: StepSpec,
    shares: tuple[StepShare, ...],
    launch: TaskLaunch | None,
) -> Step:
    """Raises SwitchExhausted, having changed nothing."""
    step = Step(job.id, job.attempt, number, spec, shares, int(state.now))
    step.busy_nodes = tuple(step.nodes)
    if launch or state.switch.serves_batch_steps:
        hosts = {name: address.host for name in step.busy_nodes if (address := state.nodes[name].address)}
        step.switch_data = state.switch.start_step(job, step, hosts)
    state.steps.setdefault(job.id, {})[number] = step
    state.save_step(step)
    if launch:
        key = (job.id, job.attempt, number)
        state.launches[key] = state.changes.launched[key] = launch
    state.send(step.busy_nodes, start_order(state, job, step))
    return step


def begin_script(state: State, job: Job) -> None:
    share = job.allocation[0]
    part = StepShare(share.node, (0,), share.cpus, share.memory, share.gpus, share.gres, share.gpu_types)
    begin(state, job, BATCH_STEP, _BATCH_SPEC, (part,), None)


def start_order(state: State, job: Job, step: Step) -> StartStep:
    script = state.families[job.family].script if step.id == BATCH_STEP else None
    launch = state.launches.get((step.job, step.attempt, step.id))
    return StartStep(copy(step), script, launch, credential(state, step))


def end_order(step: Step) -> EndStep:
    assert step.stopping
    return EndStep(step.job, step.attempt, step.id, step.stopping, step.kill_at_once, step.abandoned)


def stop(state: State, step: Step, why: JobState, *, at_once: bool = False, abandoned: bool = False) -> None:
    step.stopping = step.stopping or why
    step.kill_at_once |= at_once
    step.abandoned |= abandoned
    state.save_step(step)
    state.send(step.busy_nodes, end_order(step))


def ended_on(state: State, job: Job, step: Step, node: str, report: StepEnded) -> None:
    position = step.busy_nodes.index(node)
    if job.suspended_for and len(step.busy_nodes) == 1:
        step.suspended_seconds = step.time_suspended(job, min(report.ended, state.now))
    step.busy_nodes = step.busy_nodes[:position] + step.busy_nodes[position + 1 :]
    step.status = worst_status(step.status, report.status)
    step.usage += report.usage
    # A node's clock may be off, but it alone knows of an end that the dispatcher was away for.
    step.ended = max(step.ended, step.started, min(report.ended, int(state.now)))
    if report.cause == "stopped":
        timed_out = step.stopping is JobState.TIMEOUT
        step.outcome = step.outcome or (JobState.TIMEOUT if timed_out else JobState.CANCELLED)
    elif report.cause in _OUTCOMES:
        step.outcome = _OUTCOMES[report.cause]
    if step.switch_data:
        state.switch.end_step(job, step, (node,))
    if report.cause == "lost" and step.busy_nodes and not step.spec.no_kill:
        stop(state, step, JobState.NODE_FAIL, at_once=True)
    state.save_step(step)
    state.woken.update((job.id, ANY_JOB))
    state.crowded_out.clear()
    if not step.busy_nodes:
        _finish(state, job, step)


def _finish(state: State, job: Job, step: Step) -> None:
    by_status = JobState.CANCELLED if step.status & 0x7F else JobState.FAILED
    step.state = step.outcome or (by_status if step.status else JobState.COMPLETED)
    del state.steps[job.id][step.id]
    if not state.steps[job.id]:
        del state.steps[job.id]
    if step.id >= 0:
        key = (job.id, job.attempt, step.id)
        state.launches.pop(key, None)
        state.changes.landed.append(key)
        state.attended.pop((job.id, step.id), None)
        if step.status:
            job.derived_status = worst_status(job.derived_status, step.status)
            job.step_out_of_memory |= step.state is JobState.OUT_OF_MEMORY
            state.save(job)
