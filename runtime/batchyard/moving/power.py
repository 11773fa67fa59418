"""Which nodes may sleep, and the programs that switch them."""

import re
from collections.abc import Mapping
from typing import Any

from batchyard.model.manifest import PowerSaving
from batchyard.moving import values
from batchyard.moving.conf_files import Settings
from batchyard.moving.nodes import Nodes
from batchyard.moving.values import Part

_KEPT_COUNT = re.compile(r":([0-9]{1,9})(?:,|$)")


def power(cluster: Settings, partitions: Mapping[str, Settings], nodes: Nodes) -> dict[str, Any]:
    part = Part(cluster, PowerSaving)
    part.carry("SuspendProgram", "suspendProgram", str)
    part.carry("ResumeProgram", "resumeProgram", str)
    has_programs = len(part.fields) == 2
    for key, field in ("SuspendTimeout", "suspendTimeout"), ("ResumeTimeout", "resumeTimeout"):
        given = (line.get(key, values.count) for line in (cluster, *partitions.values()))
        part.put(key, field, max(filter(None, given), default=None))
    usual = cluster.get("SuspendTime", _idle_seconds)
    own = {
        name: line.get("SuspendTime", _idle_seconds)
        for name, line in partitions.items()
        if line.find("SuspendTime")
    }
    exempt_partitions, exempt = set(cluster.text("SuspendExcParts").split(",")), _exempt(cluster, nodes)
    times: set[int] = set()
    for name, node in nodes.all.items():
        seconds = [own[partition] for partition in node.partitions if partition in own] or [usual]
        if (
            has_programs
            and all(seconds)
            and name not in exempt
            and exempt_partitions.isdisjoint(node.partitions)
        ):
            node.may_sleep = True
            times.add(max(filter(None, seconds)))
    if not times:
        return {}
    if len(times) > 1:
        cluster.conf.note(
            "SuspendTime: there is one `power.idleSeconds` for all partitions, and it is the longest"
        )
    part.put("SuspendTime", "idleSeconds", max(times))
    return part.fields


def _idle_seconds(text: str) -> int | None:
    return None if text.upper() == "NONE" or text.startswith("-") else values.limit(text)


def _exempt(cluster: Settings, nodes: Nodes) -> set[str]:
    """`n[1-8]:2` keeps any two of those awake, which here are the first two."""

    def read(text: str) -> set[str]:
        pieces, kept = [*_KEPT_COUNT.split(text), ""], set()
        for hosts, count in zip(pieces[::2], pieces[1::2], strict=True):
            names = nodes.known(cluster, "SuspendExcNodes", cluster.conf.expand(hosts))
            kept.update(names[: int(count)] if count else names)
        return kept

    return cluster.get("SuspendExcNodes", read) or set()
