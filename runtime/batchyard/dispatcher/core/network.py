"""The topology plugin's model, and how long a job holds out for its --switches."""

import logging
import time
from collections.abc import Sequence

from msgspec.structs import replace

from batchyard.dispatcher.core.events import Asked
from batchyard.dispatcher.core.state import State
from batchyard.model.job import Job
from batchyard.model.resources import Resources
from batchyard.model.topology import Topology
from batchyard.plugins import registry
from batchyard.plugins.topology.interface import TopologyPlugin
from batchyard.transport.requests import GetTopology, Switches

log = logging.getLogger(__name__)
_SLOW_SECONDS = 0.02


def plugin(settings: Topology) -> type[TopologyPlugin]:
    """Raises PluginError."""
    return registry.load("topology", settings.plugin_name, TopologyPlugin)


def build(settings: Topology, nodes: Sequence[str]) -> TopologyPlugin:
    kind = plugin(settings)
    began = time.perf_counter()
    model = kind(settings, nodes)
    if (took := time.perf_counter() - began) > _SLOW_SECONDS:
        log.info("the topology plugin %s took %.0f ms to build its model", settings.plugin_name, took * 1000)
    return model


def get_topology(state: State, call: Asked, request: GetTopology) -> Switches:
    return Switches(list(state.pool.catalog.topology.switches()))


def without_lapsed_switches(state: State, job: Job, asked: Resources) -> Resources:
    """For an eligible job. While it still waits for its switches, a timer is set for the end of that."""
    if not asked.switches:
        return asked
    until = job.eligible + (asked.switch_wait or 0)
    if state.now >= until:
        return replace(asked, switches=None, switch_wait=None)
    state.timers.set(job.id, until)
    return asked
