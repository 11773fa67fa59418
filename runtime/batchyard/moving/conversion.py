"""slurm.conf and its neighbours, to a manifest and an inventory."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from batchyard.model.manifest import BatchCluster
from batchyard.model.manifest_reader import ManifestError, drop_weights_of_nothing, read_manifest
from batchyard.moving import values
from batchyard.moving.conf_files import Conf, ConfError
from batchyard.moving.inventory import inventory
from batchyard.moving.leftovers import summaries, unused
from batchyard.moving.nodes import Nodes, node_sets
from batchyard.moving.partitions import partitions
from batchyard.moving.power import power
from batchyard.moving.sections import SECTIONS
from batchyard.moving.topology import topology

_MAX_NODE_SETS = 10_000
_INVENTORY_HEAD = """\
# Add your login hosts, and the release to install: batchyard_runtime_wheel or batchyard_runtime_wheelhouse.
# Keep the manifest beside this file, as cluster.yaml.
"""


@dataclass(frozen=True)
class Conversion:
    manifest: BatchCluster
    manifest_text: str
    inventory_text: str
    first_job_id: int
    notes: list[str]


class _Dumper(yaml.SafeDumper):
    """Without anchors, and with lists of words on one line."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_sequence(
        self, tag: str, sequence: Any, flow_style: bool | None = None
    ) -> yaml.SequenceNode:
        return super().represent_sequence(tag, sequence, not any(isinstance(each, dict) for each in sequence))


def _yaml(document: object) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, explicit_start=True, width=110)


def _place(note: str) -> tuple[str, int]:
    file, line, _ = f"{note}::".split(":", 2)
    return file, int(line) if line.isdecimal() else 0


def convert(path: Path) -> Conversion:
    """Raises ConfError or OSError."""
    conf = Conf(path)
    nodes = Nodes(conf)
    queues = partitions(conf, nodes)
    sections = {name: section(conf.cluster) for name, section in SECTIONS.items()}
    sections["power"] = power(conf.cluster, {name: line for name, (line, _) in queues.items()}, nodes)
    sections["topology"] = topology(conf, nodes)
    sets, members = node_sets(nodes.all)
    if len(sets) > _MAX_NODE_SETS:
        raise ConfError(f"a cluster may have at most {_MAX_NODE_SETS} kinds of node")
    listed = [
        {"name": name, "nodeSets": members.get(name, [])} | fields for name, (_, fields) in queues.items()
    ]
    document = {
        "apiVersion": "batchyard.dev/v1alpha1",
        "kind": "BatchCluster",
        "metadata": {"name": (conf.cluster.get("ClusterName", values.name) or "cluster").lower()},
        "spec": {"nodeSets": sets, "partitions": listed} | {name: f for name, f in sections.items() if f},
    }
    lines = [line for line, _ in queues.values()]
    try:
        for index, name in drop_weights_of_nothing(document):
            line, key = (
                (conf.cluster, "PriorityWeightTRES")
                if index is None
                else (lines[index], "TRESBillingWeights")
            )
            line.note(key, f"not carried over, since the cluster has no {name}")
        text = _yaml(document)
        manifest = read_manifest(text.encode())
    except ManifestError as error:
        raise ConfError(f"{path.name} gives no valid manifest: {error}") from None
    hosts = _INVENTORY_HEAD + _yaml(inventory(conf, nodes.all)).replace(": null\n", ":\n")
    notes = [*sorted([*conf.notes, *unused(conf)], key=_place), *summaries(conf)]
    return Conversion(manifest, text, hosts, conf.cluster.get("FirstJobId", values.count) or 1, notes)
