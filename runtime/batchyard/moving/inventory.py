"""The hosts of slurm.conf, in the groups of Batchyard's Ansible collection."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from batchyard.model import hostlist
from batchyard.moving.conf_files import Conf, ConfError
from batchyard.moving.nodes import Node

_HOST = re.compile(r"[\w.:-]{1,255}", re.ASCII)
_RANGES = re.compile(r"([^,\[]+)(?:\[([^\]]*)\])?")

Hosts = dict[str, dict[str, str] | None]


def inventory(conf: Conf, nodes: Mapping[str, Node]) -> dict[str, Any]:
    dispatchers = _controllers(conf)
    first = next(iter(dispatchers))
    groups: dict[str, Hosts] = {"dispatchers": dispatchers, "rollup": {first: None}}
    if len(dispatchers) > 1:
        host = conf.cluster.text("AccountingStorageHost")
        groups["database"] = {first if host in ("", "localhost", "127.0.0.1") else _checked(host): None}
    reached = {name: _variables(name, node.hostname, node.address) for name, node in nodes.items()}
    groups["login"] = {}
    groups["nodes"] = dict.fromkeys(_patterns(name for name in reached if not reached[name]))
    groups["nodes"] |= {name: variables for name, variables in reached.items() if variables}
    return {"all": {"children": {f"batchyard_{name}": {"hosts": hosts} for name, hosts in groups.items()}}}


def _controllers(conf: Conf) -> Hosts:
    cluster = conf.cluster
    given = [each.value.removesuffix(")").partition("(")[::2] for each in conf.every("SlurmctldHost")]
    for machine, address in ("ControlMachine", "ControlAddr"), ("BackupController", "BackupAddr"):
        if names := cluster.text(machine):
            given.append((names, cluster.text(address)))
        cluster.find(address)
    if not given:
        conf.note("There is no SlurmctldHost, so the inventory's dispatcher is called head")
        given = [("head", "")]
    return {
        _checked(name): _variables(name, name, address or name)
        for names, address in given
        for name in names.split(",")
    }


def _checked(host: str) -> str:
    """Ansible would run a template in it."""
    if not _HOST.fullmatch(host):
        raise ConfError(f"{host[:80]!r} is not a host's name or address")
    return host


def _variables(name: str, hostname: str, address: str) -> dict[str, str] | None:
    variables = {}
    if hostname != name:
        variables["ansible_host"] = _checked(hostname)
    if address != hostname:
        variables["batchyard_address"] = _checked(address)
    return variables or None


def _patterns(names: Iterable[str]) -> Iterator[str]:
    """Ansible's brackets hold one range, as `n[01:16]`."""
    for prefix, ranges in _RANGES.findall(hostlist.compress(sorted(names, key=hostlist.sort_key))):
        for each in ranges.split(","):
            yield f"{prefix}[{each.replace('-', ':')}]" if "-" in each else prefix + each
