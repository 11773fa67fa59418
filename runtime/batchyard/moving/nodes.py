"""NodeName, NodeSet and DownNodes lines, and the node sets that they become."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from batchyard.model import hostlist
from batchyard.model.constraint import FEATURE_PATTERN
from batchyard.model.limits import MAX_HOSTS
from batchyard.model.manifest import NodeSet
from batchyard.moving import values
from batchyard.moving.conf_files import Conf, ConfError, Settings
from batchyard.moving.gres import GresConf
from batchyard.moving.values import Part

_GUESSED_MIB_PER_CPU = 2048


@dataclass(slots=True)
class Node:
    hardware: dict[str, Any]
    gres: dict[str, Any]
    hostname: str
    address: str
    partitions: list[str] = field(default_factory=list)
    may_sleep: bool = False


class Nodes:
    def __init__(self, conf: Conf) -> None:
        self.all: dict[str, Node] = {}
        self._conf = conf
        self._future: set[str] = set()
        self._groups: dict[str, list[str]] = {}
        gres = GresConf(conf)
        for line in conf.with_defaults("NodeName"):
            self._add(line, gres)
        if not self.all:
            raise ConfError("there is no NodeName line, here or in an included file")
        for line in conf.lines("NodeSet"):
            featured = []
            if feature := line.text("Feature"):
                conf.spend(len(self.all))
                featured = [
                    name for name, node in self.all.items() if feature in node.hardware.get("features", ())
                ]
            self._groups[line.text("NodeSet")] = [*self.named(line, "Nodes"), *featured]
        for line in conf.lines("DownNodes"):
            _note_state(line, "DownNodes", line.text("State") or "DOWN")

    def named(self, line: Settings, key: str) -> list[str]:
        return self.known(line, key, line.hosts(key))

    def known(self, line: Settings, key: str, names: Iterable[str]) -> list[str]:
        """With ALL and NodeSets spelt out, and without those that have no NodeName line."""
        found: dict[str, None] = {}
        unknown = []
        for name in dict.fromkeys(names):
            if name in self.all:
                found[name] = None
            elif name.upper() == "ALL" or name in self._groups:
                members = self._groups.get(name, self.all)
                self._conf.spend(len(members))
                found |= dict.fromkeys(members)
            elif name not in self._future:
                unknown.append(name)
        if unknown:
            line.note(key, f"left out, having no NodeName line: {hostlist.compress(unknown)}")
        return list(found)

    def _add(self, line: Settings, gres: GresConf) -> None:
        names = line.get("NodeName", lambda text: list(map(values.name, self._conf.expand(text)))) or []
        hostnames = _one_each(line, "NodeHostname", names)
        addresses = _one_each(line, "NodeAddr", hostnames)
        if (state := line.text("State")).upper() == "FUTURE":
            line.note("NodeName", f"{hostlist.compress(names)} left out, being FUTURE")
            self._future.update(names)
            return
        _note_state(line, "NodeName", state)
        hardware = _hardware(line)
        for name, hostname, address in zip(names, hostnames, addresses, strict=True):
            if name in self.all:
                line.note("NodeName", "it names a node again, whose first line counts")
            else:
                self.all[name] = Node(hardware, gres.fields(name, line), hostname, address)
        if len(self.all) > MAX_HOSTS:
            raise ConfError(f"a cluster may have at most {MAX_HOSTS} nodes")


def _one_each(line: Settings, key: str, otherwise: list[str]) -> list[str]:
    def read(text: str) -> list[str]:
        found = line.conf.expand(text)
        if len(found) != 1 and len(found) < len(otherwise):
            raise ValueError("it needs one name for each node")
        return found * len(otherwise) if len(found) == 1 else found[: len(otherwise)]

    return line.get(key, read) or otherwise


def _note_state(line: Settings, key: str, state: str) -> None:
    line.find("Reason")
    if state.upper() in ("DOWN", "DRAIN", "FAIL", "FAILING", "FUTURE"):
        command = f"scontrol update NodeName={hostlist.compress(line.hosts(key))} State=DRAIN Reason=..."
        line.note(key, f"a manifest holds no node's state; once the cluster is up, run `{command}`")


def _hardware(line: Settings) -> dict[str, Any]:
    def number(keys: str) -> int:
        return line.get(keys, values.count) or 0

    cores, threads = number("CoresPerSocket") or 1, number("ThreadsPerCore") or 1
    sockets = (number("Boards") or 1) * number("SocketsPerBoard Sockets")
    cpus = number("CPUs Procs") or (sockets or number("Boards") or 1) * cores * threads
    if not sockets and cores > 1:
        sockets = cpus // (cores * threads)
    if threads > 1 and cpus > sockets * cores:
        line.note("ThreadsPerCore", "each thread counts as a CPU of its own, so two jobs may share a core")
    reserved = number("CoreSpecCount") * (threads if cpus > sockets * cores else 1)
    if reserved := reserved or len(line.get("CpuSpecList", lambda text: line.conf.expand(f"[{text}]")) or ()):
        line.note(
            "CoreSpecCount CpuSpecList", "taken off `cpus`; `batchyard_containers_cpus` says which ones"
        )
    cpus = max(1, cpus - reserved)
    memory = number("RealMemory") - number("MemSpecLimit")
    if memory <= 1:
        memory = cpus * _GUESSED_MIB_PER_CPU
        line.note(
            "NodeName",
            "it has no RealMemory, so `memory` is a GUESS of 2Gi for each CPU, which jobs are held to; "
            "correct it, or remove it and Ansible measures it",
        )
    part = Part(line, NodeSet, cpus=cpus, memory=values.quantity(memory))
    part.put("Sockets", "sockets", sockets if sockets and not cpus % sockets else None)
    features = list(dict.fromkeys(filter(None, map(str.strip, line.text("Features Feature").split(",")))))
    if odd := [name for name in features if not re.fullmatch(FEATURE_PATTERN, name)]:
        line.note("Features Feature", f"left out, since no --constraint could name them: {', '.join(odd)}")
    part.put("Features Feature", "features", [name for name in features if name not in odd])
    part.carry("Weight", "weight", values.limit)
    part.carry("TmpDisk", "tmpDisk", values.memory)
    return part.fields


def node_sets(nodes: Mapping[str, Node]) -> tuple[list[dict[str, Any]], dict[str, list[str]]]:
    """The sets, each of nodes that are alike in every way, and the names of each partition's."""
    alike: dict[object, list[str]] = {}
    descriptions: dict[int, str] = {}
    for name, node in nodes.items():
        # Nodes of one line share these dictionaries.
        for fields in node.hardware, node.gres:
            if id(fields) not in descriptions:
                descriptions[id(fields)] = repr(fields)
        key = (descriptions[id(node.hardware)], descriptions[id(node.gres)], *node.partitions, node.may_sleep)
        alike.setdefault(key, []).append(name)
    sets, members, uses = [], dict[str, list[str]](), Counter[str]()
    for names in alike.values():
        node, stem = nodes[names[0]], _stem(names)
        uses[stem] += 1
        name = stem if uses[stem] == 1 else f"{stem}-{uses[stem]}"
        hosts = hostlist.compress(sorted(names, key=hostlist.sort_key))
        sleeping = {"minReplicas": 0} if node.may_sleep else {}
        sets.append({"name": name, "hosts": hosts} | node.hardware | node.gres | sleeping)
        for partition in node.partitions:
            members.setdefault(partition, []).append(name)
    return sets, members


def _stem(names: Collection[str]) -> str:
    """It ends in no digit, so that a number makes it unique."""
    stem = re.sub(r"[^a-z0-9]+", "-", next(iter(names)).lower())[:40].rstrip("0123456789-")
    return stem or "nodes"
