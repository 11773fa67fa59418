"""topology.conf."""

import re
from typing import Any

from batchyard.model import hostlist
from batchyard.model.topology import Topology
from batchyard.moving import values
from batchyard.moving.conf_files import Conf, Settings
from batchyard.moving.nodes import Nodes
from batchyard.moving.values import Part


def topology(conf: Conf, nodes: Nodes) -> dict[str, Any]:
    cluster = conf.cluster
    part, plugin = Part(cluster, Topology), cluster.get("TopologyPlugin", values.plugin)
    lines: dict[str, Settings] = {}
    for line in conf.lines("topology"):
        if (name := line.get("SwitchName BlockName", _name)) and lines.setdefault(name, line) is not line:
            line.note("SwitchName BlockName", "left out, since an earlier line has this name")
    switches = [_switch(name, line, lines, nodes) for name, line in lines.items()]
    if switches and plugin == "block":
        switches.append({"name": "all-blocks", "switches": hostlist.compress(list(lines))})
        cluster.note("TopologyPlugin", "each block is a switch; `--switches=1` waits for room in one")
    elif switches and plugin != "tree":
        conf.note("topology.conf: TopologyPlugin is not topology/tree; to use it, remove `topology.plugin`")
        part.fields["plugin"] = "flat"
    elif not switches and plugin not in (None, "none", "default", "flat"):
        cluster.note("TopologyPlugin", "not carried over, since no topology.conf here has a SwitchName")
    if switches:
        part.fields["switches"] = switches
    wait = values.assignments(cluster.text("SchedulerParameters")).get("max_switch_wait", "")
    part.put("SchedulerParameters", "maxSwitchWait", values.count(wait) if values.is_count(wait) else None)
    return part.fields


def _name(text: str) -> str:
    """Tools that map a fabric write names such as `MF0;leaf1:MQM8700/U1`."""
    return values.name(re.sub(r"[^A-Za-z0-9_.-]", "_", text))


def _switch(name: str, line: Settings, lines: dict[str, Settings], nodes: Nodes) -> dict[str, str]:
    """In `scontrol show topology`'s listing an upper switch has its nodes as well."""
    named = line.get("Switches", lambda text: list(map(_name, line.conf.expand(text)))) or []
    if unknown := [each for each in named if each not in lines]:
        line.note("Switches", f"left out, having no SwitchName line: {hostlist.compress(unknown)}")
    if beneath := [each for each in named if each in lines]:
        line.find("Nodes")
        return {"name": name, "switches": hostlist.compress(beneath)}
    # The manifest passes over nodes that it lacks, and they may yet be added.
    nodes.named(line, "Nodes")
    return {"name": name, "nodes": hostlist.compress(line.hosts("Nodes"))}
