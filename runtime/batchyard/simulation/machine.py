"""The manifest that a replay runs under."""

from typing import Any

import msgspec

from batchyard.model.limits import MAX_HOSTS
from batchyard.model.manifest import BatchCluster
from batchyard.model.manifest_reader import check_manifest, read_document
from batchyard.simulation.swf import Trace, TraceError

_CPUS_PER_NODE = 4096


def of_trace(trace: Trace) -> BatchCluster:
    """A trace's jobs may have any processors, so a few large nodes do as well as many small ones."""
    cpus = trace.number("MaxProcs") or trace.number("MaxNodes")
    if not 0 < cpus < MAX_HOSTS * 100:
        raise TraceError(
            f"the trace's header needs a line `; MaxProcs: N`, with N below {MAX_HOSTS * 100}; "
            "or give a manifest with -f"
        )
    whole, rest = divmod(cpus, _CPUS_PER_NODE)
    sets = [
        {"name": name, "replicas": count, "cpus": size, "memory": f"{size}Gi"}
        for name, count, size in (("node", whole, _CPUS_PER_NODE), ("rest", 1, rest))
        if count and size
    ]
    spec = {"nodeSets": sets, "partitions": [{"name": "main", "nodeSets": [each["name"] for each in sets]}]}
    head = {"apiVersion": "batchyard.dev/v1alpha1", "kind": "BatchCluster", "metadata": {"name": "trace"}}
    return check_manifest(head | {"spec": spec})


def with_policy(manifest: BatchCluster, policy: str) -> BatchCluster:
    """`policy` is NAME[:option=value,...]. Nodes never sleep, and need no time to set a job up."""
    document = msgspec.to_builtins(manifest)
    spec: dict[str, Any] = document["spec"]
    name, _, listed = policy.partition(":")
    scheduler = spec.setdefault("scheduler", {})
    if name != manifest.spec.scheduler.plugin:
        scheduler.pop("options", None)
    scheduler["plugin"] = name
    for pair in filter(None, listed.split(",")):
        option, _, value = pair.partition("=")
        if not (option and value):
            raise TraceError(f"--sched {policy}: expected OPTION=VALUE, not {pair!r}")
        scheduler.setdefault("options", {})[option] = read_document(value.encode(errors="replace"))
    spec["switch"], spec["containers"] = {"plugin": "none"}, {}
    for node_set in spec["nodeSets"]:
        node_set.pop("minReplicas", None)
    return check_manifest(document)


def cpu_count(manifest: BatchCluster) -> int:
    return sum(node_set.cpus * len(node_set.node_names) for node_set in manifest.spec.node_sets)
