"""Ends a cluster's running jobs in order, before its daemons are stopped."""

from pathlib import Path

from batchyard.cli.processes import wait_until
from batchyard.gateway.typed import call
from batchyard.model.manifest import Timeouts
from batchyard.transport.requests import GetCluster, Quiesce

_RETURN_SECONDS = 20
_MARGIN_SECONDS = 15


def quiesce(socket: Path, nodes: set[str], timeouts: Timeouts) -> None:
    """`nodes` are those whose service runs or is being restarted. Raises RequestError and TimeoutError."""
    patience = timeouts.kill_wait + timeouts.unkillable + _MARGIN_SECONDS

    def all_respond() -> bool:
        known = call(socket, GetCluster(), timeout=patience).nodes
        return all(node.responding for node in known if node.name in nodes)

    call(socket, Quiesce(), timeout=patience)
    # That did not wait for a node that is just restarting, which has its own containers to remove.
    wait_until(all_respond, _RETURN_SECONDS)
    call(socket, Quiesce(), timeout=patience)
