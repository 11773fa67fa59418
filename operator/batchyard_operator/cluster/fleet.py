"""Gives each BatchCluster a controller, and wakes it when something of its own changes."""

import asyncio
from collections.abc import Iterator
from functools import partial

from batchyard.transport.monitor import Measure
from batchyard_operator.api import CLUSTERS, Object, Resource
from batchyard_operator.cluster import names
from batchyard_operator.cluster.controller import Controller
from batchyard_operator.cluster.owned import is_leaving
from batchyard_operator.context import Key, Operator, key_of


class _Fleet:
    def __init__(self, operator: Operator) -> None:
        self._operator = operator
        self._controllers: dict[Key, Controller] = {}
        self._tasks: dict[Key, asyncio.Task[None]] = {}
        self._cordoned: set[str] = set()
        self._host_labels: dict[str, dict[str, str]] = {}

    def on_cluster(self, body: Object, gone: bool) -> None:
        key = key_of(body)
        if known := self._controllers.get(key):
            known.changed(CLUSTERS)
        if not gone and not is_leaving(body) and not (known and known.uid == body["metadata"]["uid"]):
            controller = self._controllers[key] = Controller(
                self._operator, body, self._cordoned, self._host_labels
            )
            self._tasks[key] = self._operator.spawn(self._run(key, controller, self._tasks.get(key)))

    async def _run(self, key: Key, controller: Controller, predecessor: "asyncio.Task[None] | None") -> None:
        if predecessor:
            await predecessor
        await controller.run()
        if self._controllers[key] is controller:
            del self._controllers[key], self._tasks[key]

    def on_part(self, resource: Resource, body: Object, _gone: bool) -> None:
        cluster = body["metadata"].get("labels", {}).get(names.CLUSTER_LABEL)
        if controller := self._controllers.get((body["metadata"]["namespace"], cluster)):
            if resource is names.PODS:
                controller.nodes.seen(body)
            controller.changed(resource)

    def on_host(self, body: Object, gone: bool) -> None:
        if gone:
            self._host_labels.pop(body["metadata"]["name"], None)
        else:
            self._host_labels[body["metadata"]["name"]] = dict(body["metadata"].get("labels", {}))
        if body["spec"].get("unschedulable") and not gone:
            self._cordoned.add(body["metadata"]["name"])
        else:
            self._cordoned.discard(body["metadata"]["name"])

    def measures(self) -> Iterator[Measure]:
        ready = {"/".join(key): controller.ready for key, controller in self._controllers.items()}
        yield Measure("operator_cluster_ready", "Whether each BatchCluster is Ready.", ready, "cluster")


def register(operator: Operator) -> None:
    fleet = _Fleet(operator)
    operator.watch(CLUSTERS, fleet.on_cluster)
    for resource in *names.APPLIED, names.PODS, names.SECRETS, names.CLAIMS:
        operator.watch(resource, partial(fleet.on_part, resource), labels=names.CLUSTER_LABEL)
    if operator.options.watch_nodes:
        operator.watch(names.HOSTS, fleet.on_host)
    operator.measures.append(fleet.measures)
