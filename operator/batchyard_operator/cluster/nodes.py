"""Carries out a rollout's moves on a cluster's node pods."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from itertools import groupby

from batchyard.model import hostlist
from batchyard.model.manifest import NodeSet
from batchyard.model.node import Node
from batchyard.transport.requests import Evacuate, SetNodes
from batchyard_operator.api import Api, ApiError, Object
from batchyard_operator.cluster import names, pods, rollout
from batchyard_operator.cluster.names import PODS, Plan
from batchyard_operator.cluster.owned import Owned, is_leaving
from batchyard_operator.cluster.rollout import TAG, Moves
from batchyard_operator.site import Site

ANSWER_SECONDS = 5.0
_UNSCHEDULABLE = "node.kubernetes.io/unschedulable"
Tell = Callable[[str, str], Awaitable[None]]


def _revision(pod: Object) -> str | None:
    revision: str | None = pod["metadata"].get("annotations", {}).get(names.REVISION)
    return revision


def _has_ended(pod: Object) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def _main_state(pod: Object) -> Object:
    main, statuses = pod["spec"]["containers"][0]["name"], pod["status"].get("containerStatuses", ())
    return next((each["state"] for each in statuses if each["name"] == main), {})


def _tolerates_cordon(pod: Object) -> bool:
    """Its successor could land on the same host, and be replaced for ever."""
    return any(
        each.get("key", _UNSCHEDULABLE) == _UNSCHEDULABLE and each.get("effect", "NoSchedule") == "NoSchedule"
        for each in pod["spec"].get("tolerations", ())
    )


class NodePods:
    def __init__(self, api: Api, owned: Owned, cordoned: set[str], tell: Tell) -> None:
        self._api = api
        self._owned = owned
        self._cordoned = cordoned
        self._tell = tell
        self._plan: Plan | None = None
        self._made: dict[str, Object] = {}
        self._admitted: set[str] = set()
        self._dead: dict[str, str] = {}
        """The address of each node's last pod, where a kubelet has seen it end."""
        self.sets: dict[str, NodeSet] = {}
        """By node."""
        self.live: dict[str, Object] = {}

    def seen(self, pod: Object) -> None:
        """A pod that is merely gone from the API may still be running, on a host that is cut off."""
        node, status = pod["metadata"]["labels"].get(names.NODE_LABEL), pod["status"]
        stopped = _main_state(pod).get("terminated", {}).get("finishedAt")
        if node and stopped and _has_ended(pod) and "podIP" in status:
            self._dead[node] = status["podIP"]

    async def look(self, plan: Plan) -> None:
        if plan is not self._plan:
            self._plan, self._made, self._admitted = plan, {}, set()
            self.sets = {name: each for each in plan.manifest.spec.node_sets for name in each.node_names}
        labelled = (
            (p["metadata"]["labels"].get(names.NODE_LABEL), p)
            for p in (await self._owned.list(PODS)).values()
        )
        self.live = {
            node: pod for node, pod in labelled if node and pod["metadata"]["name"] == plan.name(node)
        }
        for pod in filter(_has_ended, self.live.values()):
            self.seen(pod)

    def _wanted(self, node: str) -> Object:
        if node not in self._made:
            assert self._plan
            self._made[node] = pods.node(self._plan, self.sets[node], node)
        return self._made[node]

    def is_current(self, node: str) -> bool:
        return (
            node in self.sets
            and node in self.live
            and _revision(self.live[node]) == _revision(self._wanted(node))
        )

    def _facts(self, node: str, pod: Object) -> rollout.Pod:
        movable = pod["spec"].get("nodeName") in self._cordoned and not _tolerates_cordon(pod)
        pinned = node in self.sets and "nodeName" in self._wanted(node)["spec"]
        # An orphan of an earlier cluster of this name is replaced like any outdated pod.
        current = self.is_current(node) and self._owned.is_mine(pod)
        running = "running" in _main_state(pod)
        return rollout.Pod(current, is_leaving(pod), _has_ended(pod), movable and not pinned, running)

    async def decide(self, plan: Plan, nodes: Mapping[str, Node] | None) -> Moves:
        facts = {node: self._facts(node, pod) for node, pod in self.live.items()}
        outdated = {self.sets[n].name: n for n, pod in facts.items() if not pod.current and n in self.sets}
        stuck = [name for name, node in outdated.items() if not await self._is_admitted(name, node)]
        return rollout.decide(plan.manifest.spec.node_sets, facts, nodes, stuck)

    async def _is_admitted(self, node_set: str, node: str) -> bool:
        """No working pod is given up for one that the API server would refuse."""
        trial = pods.merge(
            self._wanted(node), {"metadata": {"name": f"{self._wanted(node)['metadata']['name']}.trial"}}
        )

        async def rehearse() -> None:
            try:
                await self._api.create(PODS, trial, dryRun="All")
            except ApiError as error:
                if "exceeded quota" not in str(error):  # the old pod makes room for it
                    raise

        if node_set in self._admitted or await self._owned.attempt(f"node set {node_set}", trial, rehearse):
            self._admitted.add(node_set)
        return node_set in self._admitted

    async def see_off(self, site: Site, nodes: Mapping[str, Node], moves: Moves) -> bool:
        """Whether the dispatcher was told anything. Raises TimeoutError if it does not answer."""
        for name, why in moves.delete.items():
            await self._owned.delete(PODS, self.live[name])
            await self._tell("PodDeleted", f"deleted the pod of {name}, since {why}")
        requests: list[SetNodes | Evacuate] = [*self._vouch_for_dead(nodes)]
        for why, group in groupby(sorted(moves.drain, key=moves.drain.__getitem__), moves.drain.__getitem__):
            requests.append(SetNodes(tuple(group), "drain", why, TAG))
        if moves.undrain:
            requests.append(SetNodes(tuple(moves.undrain), "undrain", tag=TAG))
        urgent = bool(requests)
        requests += [Evacuate(name, nodes[name].incarnation) for name in moves.evacuate]
        for request in requests:
            await asyncio.wait_for(site.call(request), ANSWER_SECONDS)
            if isinstance(request, SetNodes) and request.reason:
                await self._tell(
                    "Draining", f"draining {hostlist.compress(request.nodes)}, since {request.reason}"
                )
            elif isinstance(request, Evacuate) and request.gone:
                self._dead.pop(request.node, None)
        return urgent

    def _vouch_for_dead(self, nodes: Mapping[str, Node]) -> list[Evacuate]:
        """Saves the dispatcher from waiting out the node timeout."""
        requests = []
        for name, address in list(self._dead.items()):
            node, pod = nodes.get(name), self.live.get(name)
            # Its successor may have been given the same address.
            succeeded = pod and not _has_ended(pod) and pod["status"].get("podIP") == address
            if not node or node.lost or not node.address or node.address.host != address or succeeded:
                del self._dead[name]
            elif not node.responding:
                requests.append(Evacuate(name, node.incarnation, gone=True))
        return requests

    async def create(self, nodes: list[str]) -> None:
        made, refused = [], set()
        for node in nodes:
            if self.sets[node].name not in refused:
                if await self._owned.create(PODS, self._wanted(node)):
                    made.append(node)
                elif self._owned.problems[-1].status != 409:
                    refused.add(self.sets[node].name)
        if made:
            await self._tell("PodCreated", f"created a pod for {hostlist.compress(made)}")
