"""What jobs ask for and are given. Memory is in MiB throughout.

A share names its CPUs and GPUs instead of counting them, so that steps, binding and device rules
can refer to particular ones.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache

from msgspec.structs import replace

from batchyard.model import constraint
from batchyard.model.limits import MAX_HOSTS
from batchyard.model.record import Amount, Count, Positive, Record, Text

Amounts = tuple[tuple[str, int], ...]
"""Generic resources, each by `name` or `name:type`."""


class Resources(Record, frozen=True, cache_hash=True):
    """The request of a job or a step. None means that the user did not say."""

    min_nodes: Positive | None = None
    max_nodes: Positive | None = None
    """None with `min_nodes` means exactly `min_nodes`."""
    tasks: Positive | None = None
    tasks_per_node: Positive | None = None
    """With `tasks`, the most on one node."""
    cpus_per_task: Positive | None = None
    min_cpus_per_node: Positive | None = None
    memory_per_node: Count | None = None
    """0 asks for all that there is."""
    memory_per_cpu: Count | None = None
    gpus_per_node: Count | None = None
    gpus_per_task: Positive | None = None
    exclusive: bool = False
    """Whole nodes. Jobs only."""
    overcommit: bool = False
    required_nodes: tuple[Text, ...] = ()
    excluded_nodes: tuple[Text, ...] = ()
    gpus: Positive | None = None
    """In all, with at least one on each node."""
    gpu_type: Text = ""
    gres: tuple[tuple[Text, Amount], ...] = ()
    """On each node. GPUs are here only if of several types, and then `gpus_per_node` is their sum."""
    tasks_per_gpu: Positive | None = None
    cpus_per_gpu: Positive | None = None
    memory_per_gpu: Positive | None = None
    constraint: Text = ""
    prefer: Text = ""
    """Tried first, in place of `constraint`."""
    sockets_per_node: Positive | None = None
    cores_per_socket: Positive | None = None
    tmp_disk: Count = 0
    contiguous: bool = False
    spread: bool = False
    fewest_nodes: bool = False
    switches: Positive | None = None
    """The most leaf switches, until the job has been eligible for `switch_wait` seconds."""
    switch_wait: Count | None = None
    needs_images: bool = False
    """Set by the dispatcher for a job that has an image."""

    @property
    def wants_gpus(self) -> bool:
        return bool(self.gpus_per_node or self.gpus_per_task or self.gpus)

    def with_gres(self, amounts: Mapping[str, int]) -> "Resources":
        """With these on each node, GPUs included, in place of what it had."""
        gpus = {key: count for key, count in amounts.items() if key.partition(":")[0] == "gpu"}
        kinds = [key for key, count in gpus.items() if count]
        kept = [(k, count) for k, count in amounts.items() if count and (k not in gpus or len(kinds) > 1)]
        elsewhere = self.gpu_type if self.gpus or self.gpus_per_task else ""
        return replace(
            self,
            gres=tuple(pair for pair in kept if pair[0] != "gpu"),
            gpus_per_node=sum(gpus.values()) if gpus else None,
            gpus=None if kinds else self.gpus,
            gpu_type=kinds[0][4:] if len(kinds) == 1 else "" if kinds else elsewhere,
        )


class Share(Record, frozen=True):
    """A job's part of one node. CPUs and GPUs are the node's own indexes, from 0."""

    node: str
    cpus: tuple[int, ...]
    memory: int
    tasks: int
    """As in SLURM_TASKS_PER_NODE: where no task count was asked for, as many as its CPUs hold."""
    gpus: tuple[int, ...] = ()
    gres: Amounts = ()
    """By the node's own keys."""
    gpu_types: tuple[str, ...] = ()
    """One for each of `gpus`, or none."""


class Totals(Record, frozen=True):
    nodes: int = 0
    cpus: int = 0
    memory: int = 0
    gpus: int = 0
    gres: Amounts = ()
    """Sorted. What has a type counts under `name:type` and, GPUs apart, under `name` too."""
    billing: int | None = None
    """Only where there are billing weights."""
    licenses: Amounts = ()

    @property
    def billed(self) -> int:
        return self.cpus if self.billing is None else self.billing


def counted(amounts: Iterable[tuple[str, int]], gpu_types: Iterable[str] = ()) -> Amounts:
    """As `Totals.gres` holds them."""
    counts = Counter(f"gpu:{kind}" for kind in gpu_types)
    for key, count in amounts:
        counts[key] += count
        name, typed, _ = key.partition(":")
        if typed and name != "gpu":
            counts[name] += count
    return tuple(sorted(counts.items()))


def total(shares: tuple[Share, ...]) -> Totals:
    cpus = memory = gpus = 0
    gres: list[tuple[str, int]] = []
    types: list[str] = []
    for share in shares:
        cpus += len(share.cpus)
        memory += share.memory
        gpus += len(share.gpus)
        gres += share.gres
        types += share.gpu_types
    return Totals(len(shares), cpus, memory, gpus, counted(gres, types) if gres or types else ())


def node_range(asked: Resources, available: int) -> tuple[int, int, int]:
    """The fewest nodes that will do, the number to aim for, and the most."""
    least = max(asked.min_nodes or 1, len(asked.required_nodes))
    if asked.tasks and asked.tasks_per_node:
        least = max(least, -(-asked.tasks // asked.tasks_per_node))
    if "*" in asked.constraint:
        least = max(least, constraint.parse(asked.constraint).least_nodes)
    most = asked.max_nodes or asked.min_nodes or available
    most = max(least, min(most, asked.tasks or available, asked.gpus or available))
    wide = (asked.min_nodes and not asked.fewest_nodes) or (asked.spread and (asked.tasks or asked.gpus))
    return least, most if wide else least, most


def deal(units: int, rooms: list[int]) -> list[int]:
    """Counts that are as even as the rooms allow, the larger ones first. There must be room for all."""
    level, filled = 0, len(rooms)
    for room in sorted(rooms):
        if (room - level) * filled > units:
            break
        units, level, filled = units - (room - level) * filled, room, filled - 1
    more, odd = divmod(units, filled or 1)
    counts = []
    for room in rooms:
        counts.append(min(room, level + more + (odd > 0)))
        odd -= counts[-1] > level + more
    return counts


@lru_cache(maxsize=4096)
def minimum(asked: Resources) -> Totals:
    """The least that it could be given."""
    nodes = node_range(asked, MAX_HOSTS)[0]
    tasks = asked.tasks or nodes * (asked.tasks_per_node or 1)
    gpus = max(nodes * (asked.gpus_per_node or 0), tasks * (asked.gpus_per_task or 0), asked.gpus or 0)
    cpus = (nodes if asked.overcommit else tasks) * (asked.cpus_per_task or 1)
    cpus = max(cpus, nodes * (asked.min_cpus_per_node or 1), gpus * (asked.cpus_per_gpu or 0))
    memory = asked.memory_per_cpu * cpus if asked.memory_per_cpu else (asked.memory_per_node or 0) * nodes
    amounts = [(key, count * nodes) for key, count in asked.gres]
    amounts += [(f"gpu:{asked.gpu_type}", gpus)] if asked.gpu_type else []
    return Totals(nodes, cpus, memory or gpus * (asked.memory_per_gpu or 0), gpus, counted(amounts))


def spread(tasks: int, rooms: list[int], at_a_time: int = 1) -> list[list[int]]:
    """Deals ranks to nodes in turn, passing over full ones. They must have room for all."""
    ranks: list[list[int]] = [[] for _ in rooms]
    unfilled = list(zip(ranks, rooms, strict=True))
    dealt = 0
    while dealt < tasks and unfilled:
        for held, room in unfilled:
            count = min(at_a_time, room - len(held), tasks - dealt)
            held += range(dealt, dealt + count)
            dealt += count
        unfilled = [(held, room) for held, room in unfilled if len(held) < room]
    return ranks
