"""Power saving: idle nodes beyond a set's minimum go to sleep, and a job that is given one wakes it.

The dispatcher only decides. Programs carry it out on bare metal, and on Kubernetes the operator gives a
pod to each node that is on or resuming.
"""

from batchyard.dispatcher.core.events import RunProgram
from batchyard.dispatcher.core.state import State
from batchyard.model import hostlist
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.node import Node, Power


def switch_to(state: State, node: Node, power: Power) -> None:
    node.power, node.last_busy = power, int(state.now)
    state.changes.nodes[node.name] = node
    if power in (Power.ON, Power.ASLEEP):
        state.switching.pop(node.name, None)
    else:
        state.switching[node.name] = state.uptime
        state.to_switch.setdefault(power, []).append(node.name)
    if node.name in state.pool.slots:
        state.pool.refresh(node)
    state.may_schedule = True


def wake(state: State, names: tuple[str, ...]) -> bool:
    """Whether any of these nodes has yet to boot."""
    booting = False
    for node in (state.nodes[name] for name in names):
        if node.power is Power.ASLEEP:
            switch_to(state, node, Power.RESUMING)
        booting |= node.power is Power.RESUMING
    return booting


def switch_by_hand(state: State, nodes: list[Node], *, on: bool) -> None:
    for node in nodes:
        if node.name not in state.elastic:
            problem = "is always awake, by its set's minReplicas"
        elif on and node.power is Power.SUSPENDING:
            problem = "is still powering down"
        elif not on and state.occupants[node.name]:
            problem = "has a job; drain it first"
        else:
            continue
        raise RequestError(ErrorCode.INVALID_NODE_STATE, f"{node.name} {problem}")
    for node in nodes:
        if node.power is Power.ASLEEP if on else node.power in (Power.ON, Power.RESUMING):
            switch_to(state, node, Power.RESUMING if on else Power.SUSPENDING)


def suspend_idle(state: State) -> None:
    oldest = state.now - state.manifest.spec.power.idle_seconds
    for name in state.elastic:
        node = state.nodes[name]
        idle = node.lost or (node.usable and node.last_busy <= oldest)
        if node.power is Power.ON and idle and not state.occupants[name]:
            switch_to(state, node, Power.SUSPENDING)


def run_programs(state: State) -> None:
    settings = state.manifest.spec.power
    for power, program in (
        (Power.SUSPENDING, settings.suspend_program),
        (Power.RESUMING, settings.resume_program),
    ):
        if (names := state.to_switch.pop(power, None)) and program:
            state.outbox.append(RunProgram(program, (hostlist.compress(names),)))
