"""`batchyard status`. It reads only what every user of the cluster may."""

from collections import Counter
from collections.abc import Sequence

from batchyard.cli.folder import ClusterFolder
from batchyard.cli.processes import SERVICES, PidFile
from batchyard.gateway.typed import call, queued_jobs
from batchyard.model.errors import RequestError
from batchyard.model.filters import JobFilter
from batchyard.model.job import JobState
from batchyard.model.node import Node
from batchyard.transport.requests import GetCluster

_ANSWER_SECONDS = 10


def show_status(folder: ClusterFolder) -> int:
    """Returns 0 only if the cluster answers."""
    pids = {pid_file.name: pid_file.live_pid() for pid_file in PidFile.all_in(folder.run)}
    # A socket may outlast its cluster, and pids may be hidden from this user.
    patience = _ANSWER_SECONDS if any(pids.values()) or (folder.socket.exists() and not folder.founded) else 1
    components = [("COMPONENT", "PID")]
    components += [(name, str(pids.get(name) or "not running")) for name in SERVICES]
    try:
        cluster = call(folder.socket, GetCluster(), timeout=patience)
        jobs = queued_jobs(folder.socket, JobFilter())
    except (RequestError, TimeoutError) as error:
        if any(pids.values()):
            print(f"The cluster in {folder.path} does not answer: {error}", _table(components), sep="\n\n")
        else:
            print(f"The cluster in {folder.path} is down.")
        return 1
    nodes = [("NODE", "PID", "STATE", "CPUS", "MEMORY (MiB)", "GPUS", "CONTAINER PLUGIN")]
    nodes += [_node_row(node, pids.get(node.name)) for node in cluster.nodes]
    counts = Counter({JobState.RUNNING: 0, JobState.PENDING: 0})
    for job in jobs:
        counts[job.shown_state] += job.task_count
    spec = cluster.manifest.spec
    print(f"Cluster {cluster.manifest.metadata.name} is up in {folder.path}.")
    if folder.founded:  # otherwise its daemons are systemd's, and may be on other hosts
        print("", _table(components), sep="\n")
    print("", _table(nodes), "", sep="\n")
    print(f"Plugins: scheduler {spec.scheduler.plugin}, switch {spec.switch.plugin}")
    print("Jobs:", ", ".join(f"{count} {state.lower()}" for state, count in counts.items()))
    if cluster.store_problem:
        print(f"The store is failing: {cluster.store_problem}")
    return 0


def _node_row(node: Node, pid: int | None) -> tuple[str, str, str, str, str, str, str]:
    flags = {"silent": not node.responding, "down": node.down, "drain": node.drain, "retiring": node.retired}
    state = ",".join(name for name, holds in flags.items() if holds)
    return (
        node.name,
        str(pid or "-"),
        state or ("busy" if node.allocated_cpus else "idle"),
        f"{node.allocated_cpus}/{node.cpus}",
        f"{node.allocated_memory}/{node.memory}",
        f"{len(node.allocated_gpus)}/{node.gpus}",
        node.container_plugin or "-",
    )


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
