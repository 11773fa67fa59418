"""A cluster's status, from what one pass has found. No I/O."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from batchyard.model import hostlist
from batchyard.model.node import Power
from batchyard.transport.requests import Cluster
from batchyard_operator.api import ApiError, Object
from batchyard_operator.cluster.kind import ClusterStatus, ConditionType, JobCounts, NodeCounts
from batchyard_operator.conditions import conditions

Fact = tuple[str, bool, str, str]


@dataclass
class Findings:
    invalid: str = ""
    """Why the spec is not used."""
    refusals: list[ApiError] = field(default_factory=list)
    view: Cluster | None = None
    unapplied: str = ""
    """Why the dispatcher does not have the manifest."""
    wanted: list[str] = field(default_factory=list)
    updated: int = 0
    waiting: Mapping[str, str] = field(default_factory=dict)
    unready: Mapping[str, str] = field(default_factory=dict)
    """What Kubernetes says of each role or node whose pods are not ready."""
    rolling: list[str] = field(default_factory=list)


def trouble(pod: Object) -> str:
    """Why a pod is not running, in Kubernetes' words."""
    status = pod["status"]
    for container in *status.get("initContainerStatuses", ()), *status.get("containerStatuses", ()):
        if waiting := container["state"].get("waiting"):
            return ": ".join(filter(None, (waiting.get("reason"), waiting.get("message"))))
    for condition in status.get("conditions", ()):
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            return str(condition.get("message", "not scheduled"))
    return "see its pod's log" if status.get("phase") == "Running" else str(status.get("phase"))


def _by_reason(reasons: Mapping[str, str]) -> str:
    groups: dict[str, list[str]] = {}
    for node, reason in reasons.items():
        groups.setdefault(reason, []).append(node)
    return "; ".join(f"{hostlist.compress(sorted(nodes))}: {reason}" for reason, nodes in groups.items())


def _absent(found: Findings) -> list[str]:
    linked = {node.name for node in found.view.nodes if node.responding} if found.view else set()
    return [name for name in found.wanted if name not in linked]


def _troubles(found: Findings, nodes: list[str]) -> str:
    return _by_reason({name: found.unready.get(name, "not linked") for name in nodes})


def _rejection(found: Findings) -> tuple[str, str] | None:
    if found.invalid:
        return "InvalidSpec", found.invalid
    if found.refusals:
        return "RefusedByKubernetes", "; ".join(map(str, found.refusals))
    return None


def _shortfalls(found: Findings) -> Iterator[tuple[str, str]]:
    if rejection := _rejection(found):
        yield rejection
    if found.view is None:
        yield "DispatcherUnreachable", found.unready.get("dispatcher", "see its pod's log")
    elif found.view.store_problem:
        yield "StoreFailing", found.view.store_problem
    if found.unapplied:
        yield "Reconfiguring", found.unapplied
    # Waking a node is part of serving.
    waking = {node.name for node in found.view.nodes if node.power is Power.RESUMING} if found.view else set()
    if absent := [name for name in _absent(found) if name not in waking]:
        yield "NodesNotReady", _troubles(found, absent)
    if "login" in found.unready:
        yield "LoginNotReady", found.unready["login"]


def _progress(found: Findings) -> tuple[bool, str, str]:
    if found.waiting:
        return True, "Draining", _by_reason(found.waiting)
    if found.rolling:
        return True, "Updating", f"waiting for the pods of {', '.join(found.rolling)}"
    if found.view is None and not found.invalid:
        return True, "DispatcherUnreachable", "no pod is deleted until the dispatcher answers"
    if found.unapplied:
        return True, "Reconfiguring", found.unapplied
    if rejection := _rejection(found):
        return False, rejection[0], "see the Accepted condition"
    if found.updated < len(found.wanted) or _absent(found):
        return True, "Updating", _troubles(found, _absent(found)) or "waiting for nodes' pods"
    return False, "UpToDate", ""


def status_of(body: Object, found: Findings) -> ClusterStatus:
    rejection, shortfall = _rejection(found), next(_shortfalls(found), None)
    facts: list[Fact] = [
        (ConditionType.ACCEPTED, not rejection, *(rejection or ("Valid", ""))),
        (ConditionType.READY, not shortfall, *(shortfall or ("Serving", ""))),
        (ConditionType.PROGRESSING, *_progress(found)),
    ]
    nodes = jobs = None
    if view := found.view:
        nodes = NodeCounts(
            total=sum(not node.retired for node in view.nodes),
            wanted=len(found.wanted),
            ready=len(found.wanted) - len(_absent(found)),
            updated=found.updated,
            busy=sum(node.holds_jobs for node in view.nodes),
            drained=sum(node.drain or node.down or node.retired for node in view.nodes),
        )
        jobs = JobCounts(view.jobs["pending"], sum(view.jobs.values()) - view.jobs["pending"])
    return ClusterStatus(body["metadata"]["generation"], conditions(body, facts), nodes, jobs)
