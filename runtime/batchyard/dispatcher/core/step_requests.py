"""Requests that create, follow and cancel steps."""

from msgspec.structs import replace

from batchyard.dispatcher.core import hardware, images, selection, steps
from batchyard.dispatcher.core.access import require_control
from batchyard.dispatcher.core.admission import check_inheritance
from batchyard.dispatcher.core.events import Asked, Wait
from batchyard.dispatcher.core.layout import lay_out
from batchyard.dispatcher.core.state import ANY_JOB, State
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.filters import JobFilter
from batchyard.model.job import JobRef, JobState
from batchyard.model.node import Address
from batchyard.model.step import Step
from batchyard.plugins.switch.facade import SwitchExhausted
from batchyard.transport import requests
from batchyard.transport.requests import Done, GetHistory, StepGrant


def _grant(state: State, step: Step) -> StepGrant:
    nodes = (state.nodes.get(name) for name in step.nodes)
    addresses = tuple((node and node.address) or Address("", 0) for node in nodes)
    return StepGrant(step, addresses, steps.credential(state, step))


def _await_adoption(state: State, id: int) -> None:
    """After a restore, a job's steps are known only once the nodes that may hold it have registered."""
    job = state.jobs.get(id)
    names = job.nodes if job and job.under_way else state.silent
    if any(name in state.nodes and state.nodes[name].restored for name in names):
        raise Wait(ANY_JOB)


def create(state: State, call: Asked, request: requests.CreateStep) -> StepGrant:
    _await_adoption(state, request.job)
    job, spec, launch = selection.one(state, JobRef(request.job)), request.spec, request.launch
    # Not administrators either: the step would run as the owner, with their environment.
    if job.owner.uid != call.caller.uid:
        raise RequestError(ErrorCode.ACCESS_DENIED, f"job {job.id} belongs to another user")
    if job.state is JobState.PENDING:
        raise RequestError(ErrorCode.JOB_PENDING, f"job {job.id} has not started")
    if not job.under_way:
        raise selection.ended(job)
    if job.configuring or job.suspended_for:
        raise Wait(job.id)
    if not launch.programs or not all(program.argv for program in launch.programs) or "\0" in spec.name:
        raise RequestError(ErrorCode.INVALID_REQUEST, "a step needs a command, and a name without NUL")
    check_inheritance(launch.inheritance, tuple(word for program in launch.programs for word in program.argv))
    if spec.resources.constraint:
        spec = replace(spec, resources=hardware.for_step(state, job, spec.resources))
    shares = None if (job.id, spec) in state.crowded_out else lay_out(job, spec, steps.running(state, job))
    if shares is None:
        if request.wait:
            state.crowded_out.add((job.id, spec))
            raise Wait(job.id)
        raise RequestError(ErrorCode.NODES_BUSY, "other steps hold the job's CPUs or GPUs")
    if launch.image:
        images.check_step(state, job, launch.image, (share.node for share in shares))
    try:
        step = steps.begin(state, job, job.next_step, spec, shares, launch)
    except SwitchExhausted as error:
        if request.wait and not error.ever:
            raise Wait(ANY_JOB) from None
        code = ErrorCode.INVALID_REQUEST if error.ever else ErrorCode.SWITCH_BUSY
        raise RequestError(code, str(error)) from None
    job.next_step += 1
    state.save(job)
    state.attended[job.id, step.id] = state.uptime
    if spec.time_limit:
        state.timers.set(job.id, state.now)
    return _grant(state, step)


def get(state: State, call: Asked, request: requests.GetStep) -> StepGrant:
    _await_adoption(state, request.job)
    if step := steps.find(state, request.job, request.attempt, request.step):
        require_control(state, call, state.jobs[step.job])
        if request.wait:
            raise Wait(step.job)
        return _grant(state, step)
    key = (request.job, request.attempt, request.step)
    if step := state.changes.steps.get(key):
        require_control(state, call, state.jobs[step.job])
        return _grant(state, step)
    past = call.recall(GetHistory(JobFilter((JobRef(request.job),)), duplicates=True, steps=True))
    for step in past.steps:
        if (step.job, step.attempt, step.id) == key:
            require_control(state, call, past.jobs[0])
            return _grant(state, step)
    raise RequestError(ErrorCode.INVALID_STEP, f"job {request.job} has no step {request.step}")


def cancel(state: State, call: Asked, request: requests.CancelStep) -> Done:
    _await_adoption(state, request.job.id)
    job = selection.controlled(state, call, request.job)
    step = steps.find(state, job.id, job.attempt, request.step)
    if step is None:
        raise RequestError(ErrorCode.INVALID_STEP, f"job {job.ref} has no running step {request.step}")
    if not request.at_once:
        step.cancelled_by = call.caller.uid
    # An srun that goes because its job is ending must not cut its tasks' grace short.
    at_once = request.at_once and not job.completing
    steps.stop(state, step, JobState.CANCELLED, at_once=at_once, abandoned=request.abandoned)
    return Done()


def attend(state: State, call: Asked, request: requests.Attend) -> Done:
    _await_adoption(state, request.job)
    job = selection.controlled(state, call, JobRef(request.job))
    if (job.id, request.step) in state.attended:
        state.attended[job.id, request.step] = state.uptime
    return Done()
