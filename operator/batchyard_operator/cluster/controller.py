"""One cluster's loop: a pass whenever something of it changes, and every second for the dispatcher's news."""

import asyncio
import logging
import time
from contextlib import suppress

import msgspec

from batchyard.model.errors import RequestError
from batchyard.model.manifest import BatchCluster
from batchyard.model.manifest_reader import ManifestError
from batchyard.model.node import Address
from batchyard.transport.authority import Authority
from batchyard.transport.requests import Cluster, GetCluster, Reconfigure
from batchyard.transport.tls import Role
from batchyard_operator.api import CLUSTERS, ApiError, Object, Resource
from batchyard_operator.cluster import last_valid, names, objects, pods, rollout, spec
from batchyard_operator.cluster.host_keys import HostKeys
from batchyard_operator.cluster.keys import Keys
from batchyard_operator.cluster.kind import ConditionType
from batchyard_operator.cluster.names import Plan
from batchyard_operator.cluster.nodes import ANSWER_SECONDS, NodePods
from batchyard_operator.cluster.owned import Owned, is_leaving
from batchyard_operator.cluster.status import Findings, status_of, trouble
from batchyard_operator.cluster.switches import Switches
from batchyard_operator.conditions import conditions_of
from batchyard_operator.context import Operator, key_of
from batchyard_operator.pod import layout
from batchyard_operator.site import Site

log = logging.getLogger(__name__)
_IDLE_SECONDS = 1.0
_BUSY_SECONDS = 0.25
_GATHER_SECONDS = 0.05
_REREAD_SECONDS = 60
_FIRST_LINK_SECONDS = 1.0


class Controller:
    def __init__(
        self, operator: Operator, body: Object, cordoned: set[str], host_labels: dict[str, dict[str, str]]
    ) -> None:
        self._operator = operator
        self._api = operator.api
        self._key = key_of(body)
        self._body = body
        self._read = 0.0
        self._generation = 0
        self._invalid = ""
        self._plan: Plan | None = None
        self._objects: list[Object] = []
        self._site: tuple[str, asyncio.Task[None]] | None = None
        self._wake = asyncio.Event()
        self.uid: str = body["metadata"]["uid"]
        self.ready = False
        self._owned = Owned(self._api, self._key, self.uid)
        self._keys = Keys(self._owned)
        self._host_keys = HostKeys(self._owned)
        self._switches = Switches(host_labels)
        self.nodes = NodePods(self._api, self._owned, cordoned, self._tell)

    def changed(self, resource: Resource) -> None:
        if resource is CLUSTERS:
            self._read = 0
        self._owned.changed(resource)
        self._wake.set()

    async def run(self) -> None:
        """Until the object is gone. Kubernetes then deletes what it owned, so no finalizer is needed."""
        complaint = ""
        try:
            while True:
                self._wake.clear()
                began = time.monotonic()
                try:
                    if not await self._exists():
                        return
                    settled, complaint = await self._pass(), ""
                except ApiError as error:
                    settled = True
                    if complaint != str(error):
                        log.warning("%s/%s: %s", *self._key, complaint := str(error))
                except Exception:
                    settled = True
                    log.exception("%s/%s: a fault in the operator", *self._key)
                # Changes come in bursts, and a large cluster must leave time for the others.
                await asyncio.sleep(min(max(_GATHER_SECONDS, time.monotonic() - began), _BUSY_SECONDS))
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._wake.wait(), _IDLE_SECONDS if settled else _BUSY_SECONDS)
        finally:
            self._close_site()

    async def _exists(self) -> bool:
        if not self._read or time.monotonic() - self._read > _REREAD_SECONDS:
            self._read = time.monotonic()
            try:
                body = await self._api.get(CLUSTERS, *self._key)
            except ApiError:
                self._read = 0
                raise
            if body is None or body["metadata"]["uid"] != self.uid or is_leaving(body):
                return False
            self._body = body
        return True

    async def _pass(self) -> bool:
        if self._generation != self._body["metadata"]["generation"]:
            await self._read_spec()
        self._owned.problems = []
        found = Findings(self._invalid, self._owned.problems)
        if self._plan:
            try:
                await self._reconcile(self._plan, found)
            except ApiError as error:
                if not 400 <= error.status < 500:
                    raise
                found.refusals[:] = [error]
        return await self._report(found)

    async def _read_spec(self) -> None:
        """An invalid one leaves the last in force."""
        try:
            self._follow(spec.read(self._body))
            self._invalid = ""
        except ManifestError as error:
            self._invalid = str(error)
            if not self._plan and (earlier := await last_valid.recall(self._owned, self._key[1])):
                with suppress(ManifestError):
                    self._follow(earlier)
        self._generation = self._body["metadata"]["generation"]

    def _follow(self, manifest: BatchCluster) -> None:
        if manifest.spec.topology.node_labels and not self._operator.options.watch_nodes:
            raise ManifestError(
                "the operator's chart needs `watchNodes: true` - at `spec.topology.nodeLabels`"
            )
        plan = Plan(self.uid, manifest, self._operator.options)
        self._plan, self._objects = plan, list(objects.applied(plan))

    async def _reconcile(self, plan: Plan, found: Findings) -> None:
        authority = await self._keys.authority(plan)
        await self._keep_claim(plan)
        await self.nodes.look(plan)
        await self._keys.issue(plan, self.nodes.live)
        await self._host_keys.keep(plan)
        await self._owned.apply_all(self._objects)
        site = await self._open_site(plan, authority)
        if site:
            await self._ask(site, found)
        view = found.view
        usable = view and not view.store_problem and not found.unapplied
        nodes = {node.name: node for node in view.nodes} if view and usable else None
        moves = await self.nodes.decide(plan, nodes)
        if site and nodes is not None:
            with suppress(TimeoutError, RequestError):  # the next pass asks again
                if await self.nodes.see_off(site, nodes, moves):
                    self._wake.set()
        if moves.create:
            await self._keys.issue(plan, moves.create)
            await self.nodes.create(moves.create)
        await self._keys.forget_other_nodes({*self.nodes.sets, *self.nodes.live})
        await self._refresh_files()
        found.wanted = [name for each in plan.manifest.spec.node_sets for name in rollout.wanted(each, nodes)]
        found.updated = sum(map(self.nodes.is_current, found.wanted))
        going = {name: f"going, since {why}" for name, why in (moves.drain | moves.delete).items()}
        found.waiting = going | moves.waiting
        await self._inspect_pods(plan, found)

    async def _keep_claim(self, plan: Plan) -> None:
        if wanted := objects.claim(plan):
            live = (await self._owned.list(names.CLAIMS)).get(wanted["metadata"]["name"])
            await self._owned.apply(names.CLAIMS, wanted, live)

    async def _open_site(self, plan: Plan, authority: Authority) -> Site | None:
        # By address: a name that was asked for too early would be missing for as long as DNS caches that.
        if service := (await self._owned.list(names.SERVICES)).get(plan.name("dispatcher")):
            address = str(Address(service["spec"]["clusterIP"], layout.DISPATCHER_PORT))
            if not self._site or self._site[0] != address:
                self._close_site()
                site = Site(self.uid, plan.manifest, address, authority.credentials(Role.ADMIN, "operator"))
                self._operator.sites[self._key] = site
                self._site = address, self._operator.spawn(site.run(self._operator.followers))
                if self.nodes.live:  # a restart of the operator is no outage of the cluster
                    with suppress(TimeoutError):
                        await asyncio.wait_for(site.call(GetCluster(nodes=False)), _FIRST_LINK_SECONDS)
        if not self._site:
            return None
        site = self._operator.sites[self._key]
        if site.manifest is not plan.manifest:
            site.manifest, site.applied = plan.manifest, False
        return site

    def _close_site(self) -> None:
        if self._site:
            del self._operator.sites[self._key]
            self._site[1].cancel()
            self._site = None

    async def _ask(self, site: Site, found: Findings) -> None:
        manifest = self._switches.fill_in(spec.public(site.manifest), self.nodes.sets, self.nodes.live)

        async def look() -> Cluster:
            return await asyncio.wait_for(site.call(GetCluster()), ANSWER_SECONDS)

        if not site.linked:
            return
        try:
            found.view = await look()
            if found.view.manifest != manifest:
                found.unapplied = "the dispatcher has yet to take the change"
                await asyncio.wait_for(site.call(Reconfigure(msgspec.yaml.encode(manifest))), ANSWER_SECONDS)
                await self._tell("Reconfigured", f"the dispatcher has generation {self._generation}")
                found.view = await look()
                found.unapplied = "" if found.view.manifest == manifest else found.unapplied
        except TimeoutError:
            found.view = None
        except RequestError as error:
            found.unapplied = error.detail
        site.applied = found.view is not None and not found.unapplied

    async def _refresh_files(self) -> None:
        files = next(each["data"] for each in self._objects if each["kind"] == names.CONFIG_MAPS.kind)
        accounts, everything = names.digest(files[layout.ACCOUNTS.name]), names.digest(files)
        for pod in (await self._owned.list(names.PODS)).values():
            labels = pod["metadata"]["labels"]
            role, node = labels.get(names.ROLE_LABEL), labels.get(names.NODE_LABEL)
            holders = [pods.keys_of(node)] if node else [f"{role}-tls", "admin-tls"]
            keys = [self._keys.versions.get(holder) for holder in holders]
            version = names.digest([everything if role == "dispatcher" else accounts, keys])
            stale = pod["metadata"].get("annotations", {}).get(names.SETTINGS) != version
            if stale and role in layout.DAEMONS and "podIP" in pod["status"] and not is_leaving(pod):
                await self._owned.patch(
                    names.PODS, pod, {"metadata": {"annotations": {names.SETTINGS: version}}}
                )

    async def _inspect_pods(self, plan: Plan, found: Findings) -> None:
        unready = dict.fromkeys(found.wanted, "it has no pod")
        for pod in (await self._owned.list(names.PODS)).values():
            labels = pod["metadata"]["labels"]
            unready[labels.get(names.NODE_LABEL) or labels.get(names.ROLE_LABEL)] = trouble(pod)
        login = unready.pop("login", "it has no pod; see its Deployment's Events")
        unready.setdefault("dispatcher", "it has no pod; see its StatefulSet's Events")
        for resource in names.STATEFUL_SETS, names.DEPLOYMENTS:
            for name, live in (await self._owned.list(resource)).items():
                status = live["status"]
                counts = {status.get(key, 0) for key in ("replicas", "updatedReplicas", "readyReplicas")}
                if (
                    counts != {live["spec"]["replicas"]}
                    or status.get("observedGeneration") != live["metadata"]["generation"]
                ):
                    found.rolling.append(name)
                if name == plan.name("login") and not status.get("readyReplicas"):
                    unready["login"] = login
        found.unready = unready

    async def _report(self, found: Findings) -> bool:
        """Whether all is as it should be, or nothing will change soon."""
        status, before = status_of(self._body, found), conditions_of(self._body)
        now = {condition.type: condition for condition in status.conditions}
        self.ready = now[ConditionType.READY].status == "True"
        written = msgspec.json.decode(msgspec.json.encode(status))
        if written != self._body.get("status"):
            await self._api.set_status(CLUSTERS, self._body, written)
            self._body["status"] = written
            old, new = before.get(ConditionType.READY), now[ConditionType.READY]
            if not old or old.reason != new.reason or (found.invalid and old.message != new.message):
                alarming = not self.ready and bool(
                    found.invalid or found.refusals or (old and old.status == "True")
                )
                message = new.message or "the cluster takes jobs"
                await self._api.event(self._body, new.reason, message, warning=alarming)
        return bool(found.invalid or found.refusals) or now[ConditionType.PROGRESSING].status == "False"

    async def _tell(self, reason: str, message: str) -> None:
        log.info("%s/%s: %s", *self._key, message)
        await self._api.event(self._body, reason, message)
