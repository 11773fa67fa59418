"""The command lines of the daemons that a manifest calls for on this machine."""

import os
import pwd
from functools import cache

from batchyard.cli.folder import ClusterFolder
from batchyard.cli.processes import DISPATCHER, GATEWAY, PROFILES, ROLLUP, module_command
from batchyard.model.manifest import BatchCluster

_LOOPBACK = "127.0.0.1:0"


def node_cpus(manifest: BatchCluster) -> dict[str, int]:
    return {name: nodes.cpus for nodes in manifest.spec.node_sets for name in nodes.node_names}


def cpu_slices(declared: dict[str, int], host: list[int]) -> dict[str, list[int]]:
    """Each node's own CPUs. Where the host has too few for all, no node is confined."""
    if sum(declared.values()) > len(host):
        return {name: [] for name in declared}
    free = iter(host)
    return {name: [next(free) for _ in range(count)] for name, count in declared.items()}


def commands(folder: ClusterFolder, manifest: BatchCluster) -> dict[str, list[str]]:
    """To be run in the cluster's folder."""
    slices = cpu_slices(node_cpus(manifest), sorted(os.sched_getaffinity(0)))
    nodes = {name: node_command(folder, name, cpus) for name, cpus in slices.items()}
    # Reports do not wait for the rollup, so it keeps out of the way of a cluster that is starting.
    rollup = module_command("rollup", "--database", _database_url(folder), "--own", "--delay", 120)
    return {
        DISPATCHER: _dispatcher_command(folder),
        GATEWAY: _gateway_command(folder),
        **nodes,
        ROLLUP: rollup,
        PROFILES: _merger_command(folder, manifest),
    }


def node_command(folder: ClusterFolder, name: str, cpus: list[int]) -> list[str]:
    return module_command(
        "containers",
        *("--node", name),
        *("--spool", folder.spool / name),
        *("--tls", folder.credentials(name)),
        *("--dispatcher", f"@{folder.address}"),
        *("--listen", _LOOPBACK),
        *("--cpus", ",".join(map(str, cpus)) or "none"),
        "--pretend-gpus",
        *("--commands", folder.commands),
    )


def _database_url(folder: ClusterFolder) -> str:
    """Relative, since a `?` or `%` in the folder's name would mean something else in a URL."""
    return f"sqlite:///{folder.database.relative_to(folder.path)}"


def _dispatcher_command(folder: ClusterFolder) -> list[str]:
    return module_command(
        "dispatcher",
        *("--manifest", folder.manifest),
        *("--database", _database_url(folder)),
        *("--tls", folder.credentials(DISPATCHER)),
        *("--listen", _LOOPBACK),
        *("--address-file", folder.address),
    )


def _gateway_command(folder: ClusterFolder) -> list[str]:
    return module_command(
        "gateway",
        *("--socket", folder.socket),
        *("--tls", folder.credentials(GATEWAY)),
        *("--dispatcher", f"@{folder.address}"),
        *(("--user", _gateway_user()) if os.geteuid() == 0 else ()),
    )


def _merger_command(folder: ClusterFolder, manifest: BatchCluster) -> list[str]:
    return module_command(
        "profiles",
        *("--dir", manifest.spec.profiles.folder(str(folder.commands))),
        *("--tls", folder.credentials(PROFILES)),
        *("--dispatcher", f"@{folder.address}"),
        *("--delay", 3),
    )


@cache  # the supervisor must not wait for the directory at each restart
def _gateway_user() -> str:
    try:
        return pwd.getpwnam("batchyard").pw_name
    except KeyError:
        return "nobody"
