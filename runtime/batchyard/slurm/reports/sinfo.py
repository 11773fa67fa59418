"""sinfo: partitions, and the states of their nodes."""

from collections.abc import Callable
from itertools import repeat

from batchyard.model import hostlist
from batchyard.model.node import Node, Power
from batchyard.slurm.options import Option, OptionTable
from batchyard.slurm.reports import (
    node_facts,
    node_fields,
    preemption_facts,
    queue_documents,
    reservation_facts,
)
from batchyard.slurm.reports.formats import Format
from batchyard.slurm.reports.listing import Options, print_documents, run_listing, shared_options
from batchyard.slurm.reports.node_facts import Base
from batchyard.slurm.reports.node_fields import NODES, Group
from batchyard.slurm.reports.selection import items
from batchyard.slurm.reports.sorting import Key, SortedTable, key_of, sort_keys
from batchyard.slurm.reports.table import Field
from batchyard.slurm.reports.view import View
from batchyard.slurm.session import CommandError, Session
from batchyard.transport.requests import Cluster, GetCluster

OPTIONS = OptionTable(
    "sinfo",
    "sinfo [OPTIONS]",
    [
        Option("partition", "p", "NAMES", "Only these partitions.", variables=("SINFO_PARTITION",)),
        Option("nodes", "n", "NODES", "Only these nodes."),
        Option("states", "t", "STATES", "Only nodes in any of A,B, or in all of A&B."),
        Option("dead", "d", help="Only nodes that do not respond."),
        Option("responding", "r", help="Only nodes that respond."),
        Option("list-reasons", "R", help="Why nodes are down or drained."),
        Option("Node", "N", help="One line for each node and partition."),
        Option("summarize", "s", help="One line for each partition."),
        Option("exact", "e", help="Group only nodes of the same size."),
        Option("long", "l", help="Show more columns."),
        Option("format", "o", "FORMAT", "Fields by letter, as in '%9P %t'. SINFO_FORMAT is the default."),
        Option("Format", "O", "FIELDS", "Fields by name, as in NodeList:12,StateLong."),
        Option("reservation", "T", help="List reservations."),
        *shared_options("SINFO"),
    ],
)

NodeTest = Callable[[Node], bool]

_MANIFEST_ORDER: Field[Group] = Field("", lambda group, view: group.position)
_NEVER = (
    "future futr perfctrs npc cloud power_down fail planned reboot reboot^ reboot_requested reboot_issued"
)
_STATES: dict[str, NodeTest] = {
    "unknown": lambda node: node_facts.base(node) is Base.UNKNOWN,
    "down": lambda node: node_facts.base(node) is Base.DOWN,
    "idle": lambda node: node_facts.base(node) is Base.IDLE,
    "allocated": lambda node: node_facts.base(node) >= Base.ALLOCATED,
    "mixed": lambda node: node_facts.base(node) is Base.MIXED and not node_facts.drains(node),
    "drain": node_facts.drains,
    "drained": lambda node: node_fields.state(node) == "drained",
    "draining": lambda node: node_fields.state(node) == "draining",
    "drng": lambda node: node_fields.state(node) == "draining",
    "no_respond": node_facts.is_silent,
    "completing": lambda node: node.completing,
    "powering_down": lambda node: node.power is Power.SUSPENDING,
    "powered_down": lambda node: node.power is Power.ASLEEP,
    "powering_up": lambda node: node.power is Power.RESUMING,
    "reserved": lambda node: node.reserved,
    "resv": lambda node: node.reserved,
    "maint": lambda node: node.maintenance,
} | dict.fromkeys(_NEVER.split(), lambda node: False)
"""A name may be abbreviated, and the first that fits is meant."""


async def run(session: Session) -> int:
    return await run_listing(session, OPTIONS, _report, failure="slurm_load_partitions")


async def _report(session: Session, options: Options, operands: list[str], view: View) -> None:
    tests = _tests(options)
    cluster = await session.call(GetCluster())
    nodes = node_facts.in_order(cluster.nodes)
    for test in tests:
        nodes = list(filter(test, nodes))
    if "reservation" in options:
        session.out(reservation_facts.table(cluster.reservations, view, header="noheader" not in options))
    elif "json" in options or "yaml" in options:
        await print_documents(session, "nodes", map(queue_documents.node, nodes), options)
    else:
        layout = _format(session, options, cluster)
        if NODES.fields["%U"] in layout.fields:
            for user in {node.reason_user for node in nodes} - {""}:
                view.user_ids[user] = await session.user_id(user)
        rows = SortedTable(layout.table, _keys(options), view)
        rows.add(_groups(cluster, nodes, layout, options, view))
        await layout.print(session, rows, view, options)


def _keys(options: Options) -> list[Key[Group]]:
    keys = []
    for signs, letter in sort_keys(options.get("sort") or ("N" if "Node" in options else "#P,-t")):
        field = _MANIFEST_ORDER if "#" in signs and letter in "PR" else NODES.fields.get(f"%{letter}")
        if field:
            keys.append(key_of(field, signs))
    return keys


def _tests(options: Options) -> list[NodeTest]:
    tests: list[NodeTest] = []
    if "dead" in options:
        tests.append(node_facts.is_silent)
    if "responding" in options:
        tests.append(lambda node: not node_facts.is_silent(node))
    if "partition" in options:
        partitions = set(items(options["partition"]))
        tests.append(lambda node: not partitions.isdisjoint(node.partitions))
    if "nodes" in options:
        try:
            names = set(hostlist.expand(options["nodes"]))
        except ValueError as error:
            raise CommandError(f"sinfo: error: {error}") from None
        tests.append(lambda node: node.name in names)
    states = options.get("states", "down,drain" if "list-reasons" in options else "all").lower()
    if states != "all":
        wanted = {_state(name) for name in items(states.replace("&", ","))}
        combine = all if "&" in states else any
        tests.append(lambda node: combine(test(node) for test in wanted))
    return tests


def _state(text: str) -> NodeTest:
    for name, test in _STATES.items():
        if name.startswith(text):
            return test
    raise CommandError(
        f'sinfo: error: Bad state string: "{text}"\nsinfo: error: valid states: {",".join(_STATES)}'
    )


def _format(session: Session, options: Options, cluster: Cluster) -> Format[Group]:
    given = [name for name in options if name in ("format", "Format")]
    if given:
        text = options[given[-1]]
        if given[-1] == "format":
            return NODES.lettered(text)
        return NODES.lettered("%all") if text.lower() == "all" else NODES.named(text)
    spec, long = cluster.manifest.spec, "long" in options
    width = max(9, 0, *(len(p.name) + (p.name == spec.default_partition) for p in spec.partitions))
    if "summarize" in options:
        text = f"%{width}P %.5a %.10l %.16F %N"
    elif "Node" in options:
        text = f"%{max(9, 0, *(len(node.name) for node in cluster.nodes))}N %.6D %.{width}P "
        text += "%.11T %4c %.8z %.6m %.8d %.6w %.8f %20E" if long else "%6t"
    elif "list-reasons" in options:
        text = "%20E %12U %19H %6t %N" if long else "%20E %9u %19H %N"
    else:
        rest = "%.10s %.4r %.8h %.10g %.6D %.11T %N" if long else "%.6D %.6t %N"
        text = session.environment.get("SINFO_FORMAT") or f"%{width}P %.5a %.10l {rest}"
    return NODES.lettered(text)


def _groups(
    cluster: Cluster, nodes: list[Node], layout: Format[Group], options: Options, view: View
) -> list[Group]:
    spec, by_node = cluster.manifest.spec, "Node" in options
    distinguishing = node_fields.DISTINGUISHING_EXACTLY if "exact" in options else node_fields.DISTINGUISHING
    shown = distinguishing.intersection(layout.fields)
    of_partition, of_node = shown & node_fields.OF_PARTITION, shown - node_fields.OF_PARTITION
    groups: dict[object, Group] = {}
    for position, partition in enumerate(cluster.partitions):
        if "partition" in options and partition.name not in items(options["partition"]):
            continue
        default, mode = partition.name == spec.default_partition, preemption_facts.mode(spec, partition)
        empty = Group(partition, position, default, [], mode)
        members = [node for node in nodes if partition.name in node.partitions]
        if not members and not by_node and not node_fields.NAMING.isdisjoint(layout.fields):
            groups[position] = empty
        singles = [Group(partition, position, default, [node], mode) for node in members]
        if by_node:
            groups.update(
                ((position, node.name), alone) for node, alone in zip(members, singles, strict=True)
            )
            continue
        common = [field.get(empty, view) for field in of_partition]
        cells = [map(field.get, singles, repeat(view)) for field in of_node]
        for alone, key in zip(singles, zip(repeat(tuple(common)), *cells), strict=False):
            if (group := groups.setdefault(key, alone)) is not alone:
                group.nodes.extend(alone.nodes)
    if len(spec.partitions) > 1:
        # Where partitions overlap and share a row, a node counts once.
        for group in groups.values():
            group.nodes[:] = node_facts.in_order({node.name: node for node in group.nodes}.values())
    return list(groups.values())
