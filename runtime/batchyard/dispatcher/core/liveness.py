"""When a silent node is given up, so that its jobs may run elsewhere.

A node freezes its jobs two thirds of the node timeout after it last heard from the dispatcher, unless more
than half of its witnesses have lost the dispatcher too. So its silence counts only while at least half of
them are linked here, and starts over whenever they are not.
"""

from collections.abc import Collection

from batchyard.dispatcher.core import health, lifecycle, nodes, power
from batchyard.dispatcher.core.events import NodeSilent
from batchyard.dispatcher.core.state import ANY_JOB, State
from batchyard.model.node import Node, Power
from batchyard.transport.orders import Witnesses

_MAX_WITNESSES = 9


def on_silent(state: State, event: NodeSilent) -> None:
    if event.node in state.linked:
        state.linked.remove(event.node)
        state.silent[event.node] = state.uptime - event.seconds
        node = state.nodes[event.node]
        node.responding = False
        nodes.refresh(state, node)
        state.woken.add(ANY_JOB)


def _hears_half(state: State, names: Collection[str]) -> bool:
    return 2 * sum(name in state.linked for name in names) >= len(names)


def tick(state: State) -> None:
    if not state.silent:
        state.longest_node_timeout = 0
    timeout = max(state.manifest.spec.timeouts.node, state.longest_node_timeout)
    quorum = len(state.linked) >= len(state.silent) and _hears_half(state, state.witnesses)
    for name, since in list(state.silent.items()):
        spare = name in state.elastic and not state.occupants[name]
        vouched = state.nodes[name].down or name in state.replaced or spare
        if state.nodes[name].power is Power.SUSPENDING:
            continue
        if not (vouched or (quorum and _hears_half(state, state.known_witnesses.get(name, ())))):
            state.silent[name] = state.uptime
        elif state.uptime - since >= timeout:
            nodes.give_up(state, state.nodes[name])
    for name, since in list(state.switching.items()):
        _follow_power(state, state.nodes[name], state.uptime - since)
    for name in [name for name in sorted(state.retiring) if not state.occupants[name]]:
        # After a restore it may be running jobs that the store does not know of.
        if not state.nodes[name].restored or state.uptime > state.manifest.spec.timeouts.node:
            nodes.remove(state, name)


def _follow_power(state: State, node: Node, seconds: float) -> None:
    """A node that is not linked while its power changes has never been sent the jobs that it holds."""
    settings, linked = state.manifest.spec.power, node.name in state.linked
    if node.power is Power.SUSPENDING and not linked and not node.lost:
        node.lost = state.witnesses_outdated = True
        state.silent.pop(node.name, None)
        state.changes.nodes[node.name] = node
    elif node.power is Power.SUSPENDING and seconds >= settings.suspend_timeout:
        power.switch_to(state, node, Power.ON if linked else Power.ASLEEP)
        if not linked:  # nothing would wake it to pass its check
            health.forget(state, node)
        if not linked and node.name not in state.elastic:
            power.switch_to(state, node, Power.RESUMING)
    elif node.power is Power.RESUMING and node.lost and seconds >= settings.resume_timeout:
        power.switch_to(state, node, Power.ON)
        nodes.give_up(state, node)
    elif node.power is Power.RESUMING and node.lost:
        for job in [state.jobs[id] for id in state.occupants[node.name]]:
            if job.completing or node.name not in job.nodes:
                lifecycle.vacate(state, job, node.name)


def appoint_witnesses(state: State) -> None:
    """Spread evenly over the manifest's order, and so over racks."""
    state.witnesses_outdated = False
    living = [(node.name, node.address) for node in state.nodes.values() if node.address and not node.lost]
    count = min(len(living), _MAX_WITNESSES)
    witnesses = dict(living[index * len(living) // count] for index in range(count))
    if witnesses != state.witnesses:
        state.witnesses = witnesses
        state.send(sorted(state.linked), Witnesses(witnesses))
