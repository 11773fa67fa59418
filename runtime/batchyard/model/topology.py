"""The manifest's description of the network."""

from graphlib import TopologicalSorter
from typing import Annotated

from msgspec import Meta

from batchyard.model import hostlist
from batchyard.model.record import Record
from batchyard.model.section import NAME_PATTERN, Section


class NetworkSwitch(Section, frozen=True):
    """A line of Slurm's topology.conf. Give either `nodes` or `switches`."""

    name: Annotated[str, Meta(pattern=NAME_PATTERN, description="The switch's name.")]
    nodes: Annotated[str, Meta(description="A leaf's nodes, as a host list. Leaves may share nodes.")] = ""
    switches: Annotated[str, Meta(description="The switches beneath it, as a host list.")] = ""

    @property
    def node_names(self) -> list[str]:
        return hostlist.expand(self.nodes) if self.nodes else []

    @property
    def switch_names(self) -> list[str]:
        return hostlist.expand(self.switches) if self.switches else []


class Topology(Section, frozen=True):
    """Which nodes are near each other."""

    plugin: Annotated[
        str,
        Meta(description="`flat`, `tree` or a site's. By default `tree` if there are switches or labels."),
    ] = ""
    switches: Annotated[tuple[NetworkSwitch, ...], Meta(description="In any order.")] = ()
    node_labels: Annotated[
        tuple[str, ...],
        Meta(description="On Kubernetes, in place of `switches`: the labels that name them, topmost first."),
    ] = ()
    max_switch_wait: Annotated[
        int, Meta(ge=0, description="The most seconds that a job waits for its `--switches`.")
    ] = 300

    @property
    def plugin_name(self) -> str:
        return self.plugin or ("tree" if self.switches or self.node_labels else "flat")

    def bottom_up(self) -> list[NetworkSwitch]:
        """Each switch after those beneath it. Raises CycleError."""
        named = {each.name: each for each in self.switches}
        order = TopologicalSorter(dict.fromkeys(named, ()))
        for each in self.switches:
            order.add(each.name, *each.switch_names)
        return [named[name] for name in order.static_order()]


class SwitchView(Record, frozen=True):
    name: str
    level: int
    nodes: str
    """All that are beneath it, as a host list."""
    switches: str = ""
