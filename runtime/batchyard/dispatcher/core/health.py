"""Drains that a node brings on itself, by failing its health check, lacking GPUs or running scontrol as root.

Each kind is undone only by what made it, or by an administrator, and neither passes to a new machine.
"""

from batchyard.dispatcher.core import nodes
from batchyard.dispatcher.core.access import is_own_node_request
from batchyard.dispatcher.core.events import Asked
from batchyard.dispatcher.core.state import State
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.node import GPU_TAG, HEALTH_TAG, OWN_TAG, Node
from batchyard.transport.orders import Finding
from batchyard.transport.requests import Done, SetNodes


def on_finding(state: State, node: Node, finding: Finding | None) -> None:
    """Each run counts once, so an administrator's resume holds until the next."""
    if not state.manifest.spec.health_check.program:
        node.health_problem = ""
    elif finding and finding.time != node.health_checked:
        node.health_checked = finding.time
        if finding.problem != node.health_problem:
            node.health_problem = finding.problem
            state.changes.nodes[node.name] = node
    _follow(state, node, HEALTH_TAG, node.health_problem)


def on_gpu_count(state: State, node: Node, shortage: str) -> None:
    if node.lacks_gpus != bool(shortage):
        node.lacks_gpus = bool(shortage)
        nodes.refresh(state, node)
    _follow(state, node, GPU_TAG, shortage)


def _follow(state: State, node: Node, tag: str, problem: str) -> None:
    if node.drain_tag == tag:
        if not problem or not (node.down or problem == node.reason):
            nodes.drain_under(state, node, problem and tag, problem)
    elif problem and not node.drain:
        nodes.drain_under(state, node, tag, problem)


def forget(state: State, node: Node) -> None:
    """Whatever has the node's name from now on is another machine, or starts afresh."""
    node.health_problem, node.health_checked, node.lacks_gpus = "", 0, False
    if node.drained_itself:
        nodes.drain_under(state, node, "", "")


def set_nodes(state: State, call: Asked, request: SetNodes) -> Done:
    if not is_own_node_request(call):
        return nodes.set_nodes(state, call, request)
    node = state.nodes.get(call.peer.name)
    allowed = request.state in ("resume", "undrain") or (request.state == "drain" and request.reason)
    if node is None or not allowed:
        raise RequestError(ErrorCode.ACCESS_DENIED, "a node may only drain itself, with a reason, and resume")
    if request.state == "drain":
        if node.drained_itself or not node.drain:
            same = node.drain and request.reason == node.reason
            nodes.drain_under(state, node, node.drain_tag if same else OWN_TAG, request.reason)
    elif node.drained_itself:
        node.health_problem = ""
        nodes.drain_under(state, node, "", "")
    elif node.drain or node.down:
        raise RequestError(ErrorCode.ACCESS_DENIED, "a node may undo only the drains that it made")
    return Done()
