"""What nodes say. Anything may be repeated or late, and a node is believed only about its own jobs."""

from copy import copy

from batchyard.dispatcher.core import adoption, extern, health, images, lifecycle, nodes, power, steps, waking
from batchyard.dispatcher.core.events import NodeSaid, Respond
from batchyard.dispatcher.core.state import ANY_JOB, State
from batchyard.model.job import Job, JobState
from batchyard.model.node import Node, Power
from batchyard.model.step import BATCH_STEP, EXTERN_STEP
from batchyard.transport import orders
from batchyard.transport.orders import EndJob, Forget, Heartbeat, Refused, Register, Report, StartJob


def on_message(state: State, event: NodeSaid) -> None:
    node, message = state.nodes.get(event.node), event.message
    if node is None:
        if isinstance(message, Register | Heartbeat):
            state.outbox.append(
                Respond(event, Refused(f"the manifest has no node {event.node}", removed=True))
            )
    elif isinstance(message, Register):
        _register(state, node, event, message)
    elif node.name not in state.linked or isinstance(message, orders.Received):
        return
    elif isinstance(message, Heartbeat):
        _heartbeat(state, node, message)
        state.outbox.append(Respond(event, orders.Lease(message.sent)))
    else:
        _report(state, node, message)


def _heartbeat(state: State, node: Node, beat: Heartbeat) -> None:
    node.load, node.free_memory, node.container_plugin = beat.load, beat.free_memory, beat.container_plugin
    node.has_profiles = beat.has_profiles
    state.known_witnesses[node.name] = beat.witnesses
    health.on_gpu_count(state, node, beat.gpu_shortage)
    health.on_finding(state, node, beat.health)
    if beat.checking:
        return
    misjudged = images.on_probe(state, node, beat.image_problem)
    if not node.responding:
        node.responding = True
        if node.power is Power.RESUMING:
            waking.on_checked(state, node, misjudged=misjudged)
        if node.power is not Power.SUSPENDING:
            power.switch_to(state, node, Power.ON)
        nodes.refresh(state, node)


def _own_job(state: State, node: Node, id: int, attempt: int) -> Job | None:
    job = state.jobs[id] if id in state.occupants[node.name] else None
    return job if job and job.attempt == attempt else None


def _report(state: State, node: Node, report: Report) -> None:
    if isinstance(report, orders.NodeFault):
        if node.drain_tag or not node.drain:
            node.drain, node.drain_tag = True, ""
            nodes.set_reason(state, node, report.reason)
            nodes.changed(state, node)
        return
    job = _own_job(state, node, report.job, report.attempt)
    if isinstance(report, orders.JobEnded):
        state.send((node.name,), Forget(report.job, report.attempt))
        if job:
            lifecycle.vacate(state, job, node.name, setup_failed=report.setup_failed)
    elif isinstance(report, orders.JobReady):
        if job and node.power is not Power.RESUMING:  # or it is asked again, after its first checks
            lifecycle.ready(state, job, node.name)
    elif isinstance(report, orders.LoginBegan):
        if job:
            extern.began_on(state, job, node.name)
    elif isinstance(report, orders.StepEnded):
        _step_ended(state, node, job, report)
    elif job and (step := steps.find(state, job.id, job.attempt, report.step)) and not step.stopping:
        steps.stop(state, step, JobState.CANCELLED, at_once=report.aborted)


def _step_ended(state: State, node: Node, job: Job | None, report: orders.StepEnded) -> None:
    if report.step != BATCH_STEP:  # the script's record goes with the job's
        state.send((node.name,), Forget(report.job, report.attempt, report.step))
    step = job and steps.find(state, job.id, job.attempt, report.step)
    if job and step and node.name in step.busy_nodes:
        steps.ended_on(state, job, step, node.name, report)
        if step.id == BATCH_STEP:
            lifecycle.script_ended(state, job, node.name, report, step.ended)


def _is_replacement(node: Node, message: Register) -> bool:
    """It has another spool."""
    return message.incarnation.split("/")[0] != node.incarnation.split("/")[0]


def _refusal(state: State, node: Node, message: Register) -> str | None:
    if message.epoch > state.epoch:
        return f"the node has obeyed epoch {message.epoch}, and this dispatcher's is {state.epoch}"
    # A reboot has ended the old jobs for certain. Behind another spool they may still be running.
    if state.occupants[node.name] and not node.lost and _is_replacement(node, message):
        state.replaced.add(node.name)
        return "the jobs of this node's predecessor are not yet fenced"
    return None


def _register(state: State, node: Node, event: NodeSaid, message: Register) -> None:
    if reason := _refusal(state, node, message):
        state.outbox.append(Respond(event, Refused(reason)))
        return
    if node.restored and any(held.record is None for held in message.jobs):
        state.outbox.append(Respond(event, Refused("the store was restored", want_records=True)))
        return
    # The first thing that it is sent, though only known once its reports are in.
    position = len(state.outbox)
    state.linked.add(node.name)
    state.silent.pop(node.name, None)
    state.replaced.discard(node.name)
    state.send((node.name,), nodes.configure_order(state, node))
    state.send((node.name,), orders.Witnesses(state.witnesses))
    # A lost node holds only jobs that were given to it while it slept.
    rebooted = message.incarnation != node.incarnation and not (node.lost or node.restored)
    if _is_replacement(node, message):
        health.forget(state, node)
    _describe(state, node, message)
    if node.restored:
        for each in message.jobs:
            adoption.adopt(state, node, each)
        node.restored = False
        state.woken.add(ANY_JOB)
        for id in state.occupants[node.name].keys() - {each.job for each in message.jobs}:
            if not state.jobs[id].configuring:
                lifecycle.vacate(state, state.jobs[id], node.name, lost=True)
    logins = (orders.LoginBegan(each.job, each.attempt) for each in message.jobs if EXTERN_STEP in each.steps)
    for report in (*logins, *message.reports):
        _report(state, node, report)
    if rebooted:
        nodes.lose(state, node)
    held = {(each.job, each.attempt): each.steps for each in message.jobs}
    for job in [state.jobs[id] for id in state.occupants[node.name]]:
        _resend(state, job, node.name, held.pop((job.id, job.attempt), None))
    state.outbox.insert(position, Respond(event, orders.Welcome(state.epoch, tuple(held))))


def _describe(state: State, node: Node, message: Register) -> None:
    state.witnesses_outdated |= node.lost or node.address != message.address
    node.incarnation, node.address = message.incarnation, message.address
    (state.lending.dated.discard if message.suspends else state.lending.dated.add)(node.name)
    node.system, node.architecture = message.system, message.architecture
    node.booted, node.service_started = message.booted, message.service_started
    state.changes.nodes[node.name] = node
    if node.lost:
        node.lost = False
        if node.reason == nodes.NOT_RESPONDING and not (node.drain or node.down):
            nodes.set_reason(state, node, "")
        nodes.changed(state, node)


def _resend(state: State, job: Job, node: str, held_steps: tuple[int, ...] | None) -> None:
    """Orders that the last link, or the last dispatcher, may not have delivered."""
    if job.completing or node not in job.nodes:
        why = job.state if job.completing else JobState.CANCELLED
        state.send((node,), EndJob(job.id, job.attempt, why))
    else:
        state.send((node,), StartJob(copy(job)))
    for step in steps.running(state, job):
        if node in step.busy_nodes:
            if step.id not in (held_steps or ()) and not job.completing and node in job.nodes:
                order = steps.start_order(state, job, step)
                if order.work or order.launch:
                    state.send((node,), order)
                else:  # adopted, and over here before that
                    _step_ended(
                        state, state.nodes[node], job, orders.StepEnded(job.id, job.attempt, step.id, 0)
                    )
            if step.stopping:
                state.send((node,), steps.end_order(step))
