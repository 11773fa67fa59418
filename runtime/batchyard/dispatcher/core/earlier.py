"""The manifest for a daemon of protocol version 1, which refuses any field that it does not know.

A node's pod keeps its release until its jobs have ended, and their srun reads the manifest.
"""

from typing import TypeVar

from msgspec.structs import replace

from batchyard.model.manifest import BatchCluster, ClusterSpec, Containers
from batchyard.model.section import Section

_Part = TypeVar("_Part", bound=Section)
_NODE_SET = "name cpus memory replicas hosts gpus gpu_devices min_replicas max_unavailable"
_PARTITION = "name node_sets default default_memory_per_cpu max_time default_time max_nodes"


def _only(part: _Part, fields: str) -> _Part:
    return type(part)(**{field: getattr(part, field) for field in fields.split()})


def containers(whole: Containers) -> Containers:
    return _only(whole, "plugin options prolog epilog tmp_dir debug")


def manifest(whole: BatchCluster) -> BatchCluster:
    spec = whole.spec
    known = ClusterSpec(
        tuple(_only(each, _NODE_SET) for each in spec.node_sets),
        tuple(_only(each, _PARTITION) for each in spec.partitions),
        scheduler=_only(spec.scheduler, "plugin"),
        jobs=spec.jobs,
        containers=containers(spec.containers),
        switch=spec.switch,
        profiles=spec.profiles,
        power=spec.power,
        timeouts=spec.timeouts,
    )
    return replace(whole, spec=known)
