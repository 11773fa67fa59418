"""Decides which nodes get a pod, which are drained, and which lose their pod. No I/O.

A pod that may be running a job is deleted only when the dispatcher has just said that its node holds nothing
and can be given nothing: it is drained under the operator's tag, or has left the cluster.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from batchyard.model.manifest import NodeSet
from batchyard.model.node import Node, Power

TAG = "operator"


class Why(StrEnum):
    """Why a pod has to go. It is the drain's reason, which `sinfo -R` shows."""

    DELETED = "its pod is being deleted"
    ENDED = "its pod has ended"
    REMOVED = "it was removed from the cluster"
    ASLEEP = "it is not needed"
    CORDONED = "its host is cordoned"
    OUTDATED = "its pod is to be updated"


@dataclass(frozen=True)
class Pod:
    current: bool = True
    leaving: bool = False
    ended: bool = False
    cordoned: bool = False
    running: bool = True


@dataclass
class Moves:
    create: list[str] = field(default_factory=list)
    drain: dict[str, Why] = field(default_factory=dict)
    undrain: list[str] = field(default_factory=list)
    evacuate: list[str] = field(default_factory=list)
    """Somebody else is deleting their pods, so their jobs must be stopped and requeued."""
    delete: dict[str, Why] = field(default_factory=dict)
    waiting: dict[str, str] = field(default_factory=dict)
    """Why each pod that has to go is still there."""


def _is_ours(node: Node) -> bool:
    return node.drain and node.drain_tag == TAG


def _is_held(node: Node) -> bool:
    """By somebody else's drain. A node's own does not count, since a new pod may be what mends it."""
    return node.drain and not (_is_ours(node) or node.drained_itself)


def wanted(node_set: NodeSet, nodes: Mapping[str, Node] | None) -> list[str]:
    """The nodes that should have a pod. Without the dispatcher, only those that never sleep."""
    names = node_set.node_names
    least = len(names) if node_set.min_replicas is None else node_set.min_replicas
    awake = (
        n for n in names[least:] if nodes and n in nodes and nodes[n].power in (Power.ON, Power.RESUMING)
    )
    return [*names[:least], *awake]


def decide(
    node_sets: Collection[NodeSet],
    pods: Mapping[str, Pod],
    nodes: Mapping[str, Node] | None,
    stuck_sets: Collection[str] = (),
) -> Moves:
    """`nodes` is the dispatcher's answer under this manifest, or None. A stuck set's new pods are refused."""
    moves, reasons = Moves(), dict.fromkeys(pods, Why.REMOVED)
    for node_set in node_sets:
        awake = wanted(node_set, nodes)
        moves.create += [name for name in awake if name not in pods]
        reasons |= {name: Why.ASLEEP for name in node_set.node_names if name in pods}
        for name in filter(pods.__contains__, awake):
            if pods[name].cordoned:
                reasons[name] = Why.CORDONED
            elif not pods[name].current and node_set.name not in stuck_sets:
                reasons[name] = Why.OUTDATED
            else:
                del reasons[name]
    if nodes is None:
        return moves
    reasons |= {name: Why.ENDED for name, pod in pods.items() if pod.ended}
    reasons |= {name: Why.DELETED for name, pod in pods.items() if pod.leaving}
    for node_set in node_sets:
        _keep_within_budget(node_set, nodes, reasons, moves)
    for name, why in reasons.items():
        _see_off(name, why, pods[name], nodes.get(name), moves)
    moves.undrain = [name for name, node in nodes.items() if _is_ours(node) and name not in reasons]
    return moves


def _keep_within_budget(
    node_set: NodeSet, nodes: Mapping[str, Node], reasons: dict[str, Why], moves: Moves
) -> None:
    """Takes the outdated nodes whose turn has not come out of `reasons`."""
    members = [nodes[name] for name in wanted(node_set, nodes) if name in nodes]
    spare = node_set.max_unavailable - sum(
        _is_ours(node) or not (node.responding or node.drain or node.down) for node in members
    )
    # Replacing a lost node costs nothing. One that is merely silent may only have a new dispatcher to find.
    queue = (n for n in members if reasons.get(n.name) is Why.OUTDATED and not (n.drain or n.lost))
    for node in sorted(queue, key=lambda node: (not node.responding, node.allocated_cpus)):
        spare -= 1
        if spare < 0:
            del reasons[node.name]
            moves.waiting[node.name] = "waiting for its turn to be updated"


def _see_off(name: str, why: Why, pod: Pod, node: Node | None, moves: Moves) -> None:
    if node is None or why is Why.ENDED:
        if why is not Why.DELETED:
            moves.delete[name] = why
        return
    if not _is_held(node) and not _is_ours(node) and why is not Why.REMOVED:
        moves.drain[name] = why
    if why is Why.DELETED:
        moves.evacuate += [name] if node.holds_jobs else []
    elif node.holds_jobs or why is Why.REMOVED:
        moves.waiting[name] = f"waiting for its jobs to end, since {why}"
    elif node.restored and pod.running:  # the store knows nothing of its jobs yet
        moves.waiting[name] = f"waiting for it to say what it runs after the restore, though {why}"
    elif _is_ours(node):
        moves.delete[name] = why
    elif _is_held(node):
        moves.waiting[name] = f"left alone while somebody else has it drained, though {why}"
