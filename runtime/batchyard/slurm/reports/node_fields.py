"""sinfo's fields. A row is a group of nodes that the fields in use do not tell apart."""

from collections.abc import Callable

import msgspec

from batchyard.model import hostlist
from batchyard.model.manifest import Partition
from batchyard.model.node import Node, Power
from batchyard.slurm.options import SLURM_VERSION
from batchyard.slurm.reports import gres_facts, policy_facts, preemption_facts
from batchyard.slurm.reports import node_facts as facts
from batchyard.slurm.reports.formats import Formats
from batchyard.slurm.reports.node_facts import Base
from batchyard.slurm.reports.table import Field, unused
from batchyard.slurm.reports.values import NULL, brief_limit
from batchyard.slurm.reports.view import View

_SHORT_STATES = {
    "allocated": "alloc", "completing": "comp", "drained": "drain", "draining": "drng", "mixed": "mix",
    "unknown": "unk", "reserved": "resv",
}  # fmt: skip

_BASE_NAMES = {base: base.name.lower() for base in Base}
_POWER_MARKS = {Power.ON: "", Power.ASLEEP: "~", Power.RESUMING: "#", Power.SUSPENDING: "%"}
"""In the order in which they sort."""


class Group(msgspec.Struct, gc=False):
    partition: Partition
    position: int
    """The partition's, in the manifest."""
    default: bool
    nodes: list[Node]
    """Empty for a partition in which nothing matched."""
    preempt_mode: str


def _base(node: Node) -> Base:
    """To sinfo, a draining node has no idle CPUs."""
    base = facts.base(node)
    return Base.ALLOCATED if base is Base.MIXED and facts.drains(node) else base


def state(node: Node) -> str:
    if facts.drains(node):
        return "draining" if facts.is_busy(node) else "drained"
    base = facts.base(node)
    if node.completing and base > Base.DOWN:
        return "completing"
    if node.reserved and base is Base.IDLE:
        return "maint" if node.maintenance else "reserved"
    return _BASE_NAMES[base]


def _marked(node: Node, name: str) -> str:
    if node.maintenance and name != "maint":
        return name + "$"
    return name + ("*" if facts.is_silent(node) else _POWER_MARKS[node.power])


def _state_order(group: Group, view: View) -> tuple[int, ...]:
    if not group.nodes:
        return ()
    node = group.nodes[0]
    power = list(_POWER_MARKS).index(node.power)
    flags = node.maintenance, power, facts.is_silent(node), node.completing, facts.drains(node), node.reserved
    return *flags, _base(node)


def _state_field(header: str, text: Callable[[Node], str]) -> Field[Group]:
    return Field(header, lambda g, v: text(g.nodes[0]) if g.nodes else "n/a", _state_order)


def _common(header: str, text: Callable[[Node, View], str | int], absent: str | int) -> Field[Group]:
    return Field(header, lambda g, v: text(g.nodes[0], v) if g.nodes else absent)


def _smallest(group: Group, amount: Callable[[Node], int]) -> str:
    """With a `+` if some have more."""
    amounts = set(map(amount, group.nodes)) or {0}
    return f"{min(amounts)}{'+' if len(amounts) > 1 else ''}"


def _least(header: str, amount: Callable[[Node], int]) -> Field[Group]:
    return Field(header, lambda g, v: _smallest(g, amount), lambda g, v: min(map(amount, g.nodes), default=0))


def _span(header: str, amount: Callable[[Node], float], digits: int) -> Field[Group]:
    def text(group: Group, view: View) -> str:
        amounts = [amount(node) for node in group.nodes if node.incarnation]
        if not amounts:
            return "N/A"
        return "-".join(dict.fromkeys(f"{end:.{digits}f}" for end in (min(amounts), max(amounts))))

    return Field(header, text, lambda g, v: min(map(amount, g.nodes), default=0))


def _is_available(node: Node) -> bool:
    return not facts.drains(node) and facts.base(node) > Base.DOWN


def _node_counts(group: Group) -> list[int]:
    busy = sum(map(facts.is_busy, group.nodes))
    idle = sum(_is_available(node) and not facts.is_busy(node) for node in group.nodes)
    return [busy, idle, len(group.nodes) - busy - idle, len(group.nodes)]


def _cpu_counts(group: Group) -> list[int]:
    busy = sum(node.allocated_cpus for node in group.nodes)
    idle = sum(max(node.cpus - node.allocated_cpus, 0) for node in group.nodes if _is_available(node))
    cpus = sum(node.cpus for node in group.nodes)
    return [busy, idle, max(cpus - busy - idle, 0), cpus]


def _counts(header: str, counts: Callable[[Group], list[int]]) -> Field[Group]:
    return Field(header, lambda g, v: "/".join(map(str, counts(g))), lambda g, v: counts(g))


def _job_size(group: Group, view: View) -> str:
    least, most = group.partition.min_nodes or 1, group.partition.max_nodes
    return str(least) if most == least else f"{least}-{most or 'infinite'}"


def _default_time(group: Group, view: View) -> str:
    partition = group.partition
    return "n/a" if partition.default_time is None else brief_limit(partition.default_minutes, "infinite")


def _reason_user(node: Node, view: View) -> str:
    if not node.reason_user:
        return "Unknown"
    uid = view.user_ids.get(node.reason_user)
    return node.reason_user if uid is None else f"{node.reason_user}({uid})"


def _first_name(group: Group, view: View) -> tuple[str, int, str]:
    return hostlist.sort_key(group.nodes[0].name if group.nodes else "")


_PARTITION_NAMES: dict[str, Field[Group]] = {
    "%P Partition": Field(
        "PARTITION",
        lambda g, v: g.partition.name + "*" * g.default,
        lambda g, v: g.partition.name,
        starred=True,
    ),
    "%R PartitionName": Field("PARTITION", lambda g, v: g.partition.name),
}

_OF_PARTITION: dict[str, Field[Group]] = _PARTITION_NAMES | {
    "%l Time": Field(
        "TIMELIMIT",
        lambda g, v: brief_limit(g.partition.max_minutes, "infinite"),
        lambda g, v: g.partition.max_minutes or float("inf"),
    ),
    "%a Available": Field("AVAIL", lambda g, v: g.partition.state.lower()),
    "%p PriorityTier Priority": Field("PRIO_TIER", lambda g, v: g.partition.priority_tier),
    "%h OverSubscribe Share": Field(
        "OVERSUBSCRIBE", lambda g, v: preemption_facts.oversubscribe(g.partition)
    ),
    "%I PriorityJobFactor": Field("PRIO_JOB_FACTOR", lambda g, v: g.partition.priority_job_factor),
    "%g Groups": Field("GROUPS", lambda g, v: policy_facts.joined(g.partition.allow_groups) or "all"),
    "%r Root": Field("ROOT", lambda g, v: "yes" if g.partition.root_only else "no"),
    "%M PreemptMode": Field("PREEMPT_MODE", lambda g, v: g.preempt_mode),
    "%L DefaultTime": Field("DEFAULTTIME", _default_time),
    "%s Size": Field("JOB_SIZE", _job_size, lambda g, v: g.partition.max_nodes or float("inf")),
}

_DISTINGUISHING: dict[str, Field[Group]] = _OF_PARTITION | {
    "%t StateCompact": _state_field("STATE", lambda n: _marked(n, _SHORT_STATES.get(name := state(n), name))),
    "%T StateLong": _state_field("STATE", lambda n: _marked(n, state(n))),
    "StateComplete": _state_field(
        "STATECOMPLETE", lambda n: "+".join([_base(n).name, *facts.flags(n)]).lower()
    ),
    "%E Reason": _common("REASON", lambda n, v: n.reason or "none", "none"),
    "%H TimeStamp": _common("TIMESTAMP", lambda n, v: v.clock(n.reason_time), "Unknown"),
    "%u User": _common("USER", lambda n, v: n.reason_user or "Unknown", "Unknown"),
    "%U UserLong": _common("USER", _reason_user, "Unknown"),
    "%G Gres": _common("GRES", lambda n, v: gres_facts.of_node(n) or NULL, NULL),
    "GresUsed": _common("GRES_USED", lambda n, v: gres_facts.used_on(n) or NULL, NULL),
    "%f Features": _common("AVAIL_FEATURES", lambda n, v: facts.features(n) or NULL, NULL),
    "%b features_act": _common("ACTIVE_FEATURES", lambda n, v: facts.features(n) or NULL, NULL),
    "%n NodeHost": Field("HOSTNAMES", lambda g, v: facts.names(g.nodes), _first_name),
    "%o NodeAddr": _common("NODE_ADDR", lambda n, v: facts.address(n), ""),
    "%v Version": _common("VERSION", lambda n, v: SLURM_VERSION if n.incarnation else "N/A", "N/A"),
    "AllocMem": _common("ALLOCMEM", lambda n, v: n.allocated_memory, 0),
    "Port": _common("PORT", lambda n, v: facts.port(n), 0),
}

_SIZES: dict[str, Field[Group]] = {
    "%c CPUs": _least("CPUS", lambda n: n.cpus),
    "%m Memory": _least("MEMORY", lambda n: n.memory),
    "%X Sockets": _least("SOCKETS", facts.sockets),
    "%Y Cores": _least("CORES", facts.cores),
    "%Z Threads": _least("THREADS", lambda n: 1),
    "%z SocketCoreThread": Field(
        "S:C:T",
        lambda g, v: f"{_smallest(g, facts.sockets)}:{_smallest(g, facts.cores)}:1",
        lambda g, v: min(map(facts.sockets, g.nodes), default=0),
    ),
    "%w Weight": _least("WEIGHT", lambda n: n.weight),
    "%d Disk": _least("TMP_DISK", lambda n: n.tmp_disk),
    "%e FreeMem": _span("FREE_MEM", lambda n: n.free_memory, 0),
    "%O CPUsLoad": _span("CPU_LOAD", lambda n: n.load, 2),
}

_SUMS: dict[str, Field[Group]] = {
    "%N NodeList": Field("NODELIST", lambda g, v: facts.names(g.nodes), _first_name),
    "%D Nodes": Field("NODES", lambda g, v: len(g.nodes)),
    "%A NodeAI": _counts("NODES(A/I)", lambda g: _node_counts(g)[:2]),
    "%F NodeAIOT": _counts("NODES(A/I/O/T)", _node_counts),
    "%C CPUsState": _counts("CPUS(A/I/O/T)", _cpu_counts),
}

_UNUSED = {
    "all": {"%S AllocNodes": "ALLOCNODES"},
    "N/A": {"%V Cluster": "CLUSTER"},
    "UNLIMITED": {"%B MaxCPUsPerNode": "MAX_CPUS_PER_NODE"},
    NULL: {"Comment": "COMMENT", "Extra": "EXTRA"},
}  # fmt: skip

NAMING = frozenset(_PARTITION_NAMES.values())
OF_PARTITION = frozenset(_OF_PARTITION.values())
DISTINGUISHING = frozenset(_DISTINGUISHING.values())
"""Nodes that differ in one of these get rows of their own."""
DISTINGUISHING_EXACTLY = DISTINGUISHING | frozenset(_SIZES.values())

NODES = Formats(
    "sinfo",
    _DISTINGUISHING | _SIZES | _SUMS | unused(_UNUSED),
    bad_letter="Invalid node format specification",
    bad_name="sinfo: error: Invalid job format specification",
    everything="|".join(
        [*(f"%{c}" for c in "abcdefghlmnoprstuvwz"), *(f"%{c} " for c in "ABCDEFGHILMNOPRSTUVXYZ")]
    ),
)
