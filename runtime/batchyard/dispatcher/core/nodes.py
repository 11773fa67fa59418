"""Nodes as administrators see them: the manifest, draining, and the record of capacity."""

from typing import Literal

from batchyard.dispatcher.core import (
    claims,
    earlier,
    earmarks,
    images,
    lifecycle,
    network,
    partition_states,
    pecking_order,
    power,
    priority,
    reservations,
)
from batchyard.dispatcher.core.access import require_administrator
from batchyard.dispatcher.core.events import Asked, ReadManifest, Refer
from batchyard.dispatcher.core.state import ANY_JOB, State
from batchyard.model import licenses, tres
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import Reason
from batchyard.model.manifest import BatchCluster, NodeSet
from batchyard.model.node import HEALTH_TAG, Node, Power
from batchyard.plugins.registry import PluginError
from batchyard.plugins.sched.pool import Pool
from batchyard.store.records import NodeEvent
from batchyard.transport import requests
from batchyard.transport.orders import Configure
from batchyard.transport.requests import Done

NOT_RESPONDING = "Not responding"


def event(state: State, node: Node, *, removed: bool = False) -> NodeEvent:
    kind: Literal["up", "drain", "down", "removed"] = "drain" if node.drain or node.retired else "up"
    kind = "removed" if removed else "down" if node.down or node.availability == "down" else kind
    others = {name: count for name, count in tres.of_node(node).items() if "/" in name}
    capacity = node.cpus, node.memory, node.gpus, tres.text(others | {"billing": node.billing})
    return NodeEvent(int(state.now), node.name, kind, node.reason, *capacity)


def changed(state: State, node: Node) -> None:
    """Call after a change to its capacity or availability."""
    state.changes.nodes[node.name] = node
    state.changes.node_events.append(event(state, node))
    refresh(state, node)


def refresh(state: State, node: Node) -> None:
    if node.name in state.pool.slots:
        state.pool.refresh(node)
    state.may_schedule = True


def set_reason(state: State, node: Node, reason: str, user: str = "batchyard") -> None:
    node.reason = reason
    node.reason_user, node.reason_time = (user, int(state.now)) if reason else ("", 0)


def drain_under(state: State, node: Node, tag: str, reason: str) -> None:
    """A program's drain. With no tag it is undone."""
    node.drain, node.drain_tag = bool(tag), tag
    if not node.down:
        set_reason(state, node, reason, tag)
    changed(state, node)


def configure_order(state: State, node: Node) -> Configure:
    spec = state.manifest.spec
    retired = NodeSet(node.node_set, node.cpus, f"{node.memory}Mi", gpus=node.gpus, check_gpus=False)
    node_set = next((each for each in spec.node_sets if each.name == node.node_set), retired)
    return Configure(
        state.manifest.metadata.name,
        # No more than a node uses, since an older release would refuse a field that it does not know.
        NodeSet(
            node_set.name,
            node_set.cpus,
            node_set.memory,
            gpus=node_set.gpus,
            gpu_devices=node_set.gpu_devices,
        ),
        earlier.containers(spec.containers),
        spec.switch,
        spec.timeouts,
        spec.profiles,
        spec.health_check,
        spec.images,
        switch_path=state.pool.catalog.topology.path(node.name),
        check_gpus=node_set.check_gpus,
        task_prolog=spec.containers.task_prolog,
        task_epilog=spec.containers.task_epilog,
        node_limits=spec.containers.node_limits,
    )


def apply_manifest(state: State, manifest: BatchCluster) -> None:
    spec, before = manifest.spec, state.nodes
    for claim in list(state.lending.claims.values()):
        claims.drop(state, claim.job)
    state.manifest, state.nodes, state.elastic = manifest, {}, {}
    state.partitions = {partition.name: partition for partition in spec.partitions}
    partition_states.apply_overrides(state)
    state.memory_defaults = {partition.name: spec.memory_per_cpu(partition) for partition in spec.partitions}
    for partition in spec.partitions:
        sizes = [(s.cpus, s.memory_mib) for s in spec.node_sets if s.name in partition.node_sets] or [(1, 1)]
        state.largest[partition.name] = (max(cpus for cpus, _ in sizes), max(memory for _, memory in sizes))
    for node_set in spec.node_sets:
        hardware, tmp_disk = (node_set.cpus, node_set.memory_mib, node_set.gpus), node_set.tmp_disk_mib
        others = node_set.gpu_types, node_set.gres, tres.node_billing(spec, node_set)
        partitions = tuple(each.name for each in spec.partitions if node_set.name in each.node_sets)
        for index, name in enumerate(node_set.node_names):
            node = state.nodes[name] = before.pop(name, Node(name, node_set.name, 0, 0))
            node.node_set, node.partitions = node_set.name, partitions
            node.features = node_set.features
            node.weight, node.sockets, node.tmp_disk = node_set.weight, node_set.sockets, tmp_disk
            state.occupants.setdefault(name, {})
            if node_set.min_replicas is not None and index >= node_set.min_replicas:
                state.elastic[name] = None
                if not node.cpus:
                    node.power = Power.ASLEEP
            elif node.power is Power.ASLEEP:
                power.switch_to(state, node, Power.RESUMING)
            same = hardware == (node.cpus, node.memory, node.gpus)
            if node.retired or not same or others != (node.gpu_types, node.gres, node.billing):
                node.cpus, node.memory, node.gpus = hardware
                node.gpu_types, node.gres, node.billing = others
                node.retired = False
                changed(state, node)
    for node in before.values():
        state.nodes[node.name], node.partitions = node, ()
        if not node.retired:
            node.retired = True
            changed(state, node)
    state.retiring = set(before)
    _record_licenses(state)
    state.pool = Pool(state.nodes.values(), network.build(spec.topology, list(state.nodes)))
    for shares in state.occupants.values():
        for share in shares.values():
            state.pool.take(share)
    for name in state.lending.earmarks:
        earmarks.freed(state, name)
    pecking_order.enrol_all(state)
    reservations.publish(state)
    images.guess_anew(state)
    state.fits.clear()
    priority.settings_changed(state)
    state.to_review.update(dict.fromkeys(state.queue))
    linked: dict[tuple[str, str], list[str]] = {}
    for name in sorted(state.linked):
        linked.setdefault((state.nodes[name].node_set, state.pool.catalog.topology.path(name)), []).append(
            name
        )
    for names in linked.values():
        state.send(names, configure_order(state, state.nodes[names[0]]))


def _record_licenses(state: State) -> None:
    text = tres.text(licenses.as_tres(state.manifest.spec.licenses.items()))
    if text != state.cluster_tres:
        state.cluster_tres = text
        state.changes.node_events.append(NodeEvent(int(state.now), "", "up", "", 0, 0, 0, text))


def remove(state: State, name: str) -> None:
    node = state.nodes.pop(name)
    del state.occupants[name]
    for known in state.linked, state.replaced, state.retiring, state.lending.dated:
        known.discard(name)
    for table in state.silent, state.known_witnesses, state.switching:
        table.pop(name, None)
    state.changes.nodes.pop(name, None)
    state.changes.removed_nodes.append(name)
    state.changes.node_events.append(event(state, node, removed=True))
    state.witnesses_outdated = True


def reconfigure(state: State, call: Asked, request: requests.Reconfigure) -> Done:
    require_administrator(state, call, "reconfigure the cluster")
    if call.manifest is None:
        raise Refer(ReadManifest(call, request.manifest))
    old, new = state.manifest, call.manifest
    fixed = {
        "the scheduler plugin or its options": (old.spec.scheduler, new.spec.scheduler),
        "the switch plugin or its settings": (old.spec.switch, new.spec.switch),
        "the container plugin or its options": (
            (old.spec.containers.plugin, old.spec.containers.options),
            (new.spec.containers.plugin, new.spec.containers.options),
        ),
        "the cluster's name": (old.metadata.name, new.metadata.name),
    }
    for what, (was, wanted) in fixed.items():
        if was != wanted:
            raise RequestError(ErrorCode.INVALID_MANIFEST, f"changing {what} needs a restart of the cluster")
    try:
        network.plugin(new.spec.topology)
    except PluginError as error:
        raise RequestError(ErrorCode.INVALID_MANIFEST, str(error)) from None
    # A node that is cut off goes by the lease that it was last told of.
    state.longest_node_timeout = max(state.longest_node_timeout, old.spec.timeouts.node)
    apply_manifest(state, new)
    return Done()


def lose(state: State, node: Node) -> None:
    """Nothing of its jobs can be running any more."""
    for job in list(state.occupants[node.name]):
        lifecycle.vacate(state, state.jobs[job], node.name, lost=True)


def give_up(state: State, node: Node) -> None:
    state.silent.pop(node.name, None)
    state.replaced.discard(node.name)
    node.lost = state.witnesses_outdated = True
    if not node.reason:
        set_reason(state, node, NOT_RESPONDING)
    changed(state, node)
    lose(state, node)
    state.woken.add(ANY_JOB)


def set_nodes(state: State, call: Asked, request: requests.SetNodes) -> Done:
    require_administrator(state, call, "change a node's state")
    wanted = request.state
    if wanted in ("drain", "down") and not request.reason:
        raise RequestError(ErrorCode.INVALID_REQUEST, "draining a node or setting it down needs a reason")
    for name in request.nodes:
        if name not in state.nodes:
            raise RequestError(ErrorCode.INVALID_NODE, f"there is no node {name}")
    nodes = [state.nodes[name] for name in dict.fromkeys(request.nodes)]
    if request.tag:
        return _set_tagged(state, nodes, request)
    if wanted in ("power_up", "power_down"):
        power.switch_by_hand(state, nodes, on=wanted == "power_up")
        return Done()
    if wanted == "resume" and not any(node.drain or node.down or node.lost for node in nodes):
        raise RequestError(ErrorCode.INVALID_NODE_STATE, "no such node is drained or down")
    for node in nodes:
        # NHC repeats the reason of a drain that it finds.
        if wanted == "drain" and node.drained_itself and request.reason == node.reason:
            continue
        if wanted in ("resume", "undrain"):
            node.health_problem = ""
        node.drain = wanted == "drain" or (node.drain and wanted in ("down", None))
        node.drain_tag = ""
        node.down = wanted == "down" or (node.down and wanted != "resume")
        if wanted in ("resume", "undrain") and not node.down:
            set_reason(state, node, NOT_RESPONDING if node.lost else "")
        elif request.reason:
            set_reason(state, node, request.reason, call.caller.user)
        changed(state, node)
        if wanted == "down":
            _evict(state, node)
    return Done()


def _set_tagged(state: State, nodes: list[Node], request: requests.SetNodes) -> Done:
    if request.state not in ("drain", "undrain"):
        raise RequestError(ErrorCode.INVALID_REQUEST, "a tag goes only with drain and undrain")
    drain = request.state == "drain"
    for node in nodes:
        own = node.drain and node.drain_tag == request.tag
        # An update may be what mends a sick node, so a failing check does not hold it up.
        if drain and (own or not node.drain or node.drained_itself):
            drain_under(state, node, request.tag, request.reason)
        elif own:
            drain_under(state, node, node.health_problem and HEALTH_TAG, node.health_problem)
    return Done()


def evacuate(state: State, call: Asked, request: requests.Evacuate) -> Done:
    require_administrator(state, call, "evacuate a node")
    node = state.nodes.get(request.node)
    if node and node.incarnation == request.incarnation and not node.lost:
        if not request.gone:
            _evict(state, node)
        elif node.name not in state.linked:
            give_up(state, node)
    return Done()


def _evict(state: State, node: Node) -> None:
    for job in [state.jobs[id] for id in state.occupants[node.name]]:
        if job.under_way and node.name in job.nodes:
            lifecycle.take_node_from(state, job, node.name, Reason.NODE_DOWN)
