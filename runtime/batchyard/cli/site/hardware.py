"""The manifest that a site runs: the one that was written, with the hardware that it leaves to the hosts."""

import re
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import yaml

from batchyard.model import hostlist
from batchyard.model.gres import detected_types
from batchyard.model.manifest import BatchCluster
from batchyard.model.manifest_reader import (
    check_manifest,
    drop_weights_of_nothing,
    read_document,
    read_manifest,
)

Hardware = Mapping[str, Any]
"""A node set's `cpus`, `memory`, `gpus`, `gpuDevices` and `gpuType`."""

_PLACEHOLDERS = {"cpus": 65536, "memory": "1Mi"}
_MEMORY_STEP_MIB = 256
_MODEL_AND_MINOR = re.compile(r"<product_name>([^<]*)<.*?<minor_number>([^<]*)<", re.DOTALL)


def _placeholders(written: dict[str, Any]) -> dict[str, Any]:
    """Enough for the sockets and GPU types that it states."""
    types = written.get("gpuType")
    return _PLACEHOLDERS | {"gpus": len(types) if isinstance(types, list) else 0}


def check_written(text: bytes) -> BatchCluster:
    """Raises ManifestError for anything wrong with it but missing hardware."""
    document = read_document(text)
    match document:
        case {"spec": {"nodeSets": list(node_sets)}}:
            node_sets[:] = [
                _placeholders(each) | each if isinstance(each, dict) else each for each in node_sets
            ]
    drop_weights_of_nothing(document, "gres/gpu")
    return check_manifest(document)


def measured(
    cpus: int, memory_mib: int, reserved_percent: float, gpu_files: list[str], gpu_report: str = ""
) -> Hardware:
    """Memory is rounded down, since like machines differ by a few MiB. `gpu_report` is `nvidia-smi -q -x`."""
    usable = int(memory_mib * (100 - reserved_percent) / 100)
    files = sorted(gpu_files, key=lambda path: (len(path), path))
    memory = usable - usable % _MEMORY_STEP_MIB or usable
    models = {f"/dev/nvidia{minor}": model for model, minor in _MODEL_AND_MINOR.findall(gpu_report)}
    kind = detected_types([models.get(file, "") for file in files])
    return {"cpus": cpus, "memory": f"{memory}Mi", "gpus": len(files), "gpuDevices": files, "gpuType": kind}


def _remembered(deployed: bytes) -> dict[str, Hardware]:
    return {
        name: {
            "cpus": each.cpus,
            "memory": each.memory,
            "gpus": each.gpus,
            "gpuDevices": [*each.gpu_files],
            "gpuType": each.gpu_type if isinstance(each.gpu_type, str) else [*each.gpu_type],
        }
        for each in (read_manifest(deployed).spec.node_sets if deployed else ())
        for name in each.node_names
    }


def complete(text: bytes, found: Mapping[str, Hardware], deployed: bytes, policy: str = "") -> str:
    """Nodes that were not `found` keep what they have in `deployed`, or wait to be seen.

    A set whose nodes differ is split, and its partitions get all the parts. `policy` is the
    source of a submit policy.
    """
    known = _remembered(deployed)
    for name, now in found.items():
        before = known.get(name, {})
        # GPUs keep their types while the driver does not answer.
        silent = not now["gpuType"] and now["gpuDevices"] == before.get("gpuDevices")
        known[name] = {**now, "gpuType": before["gpuType"]} if silent else now
    document: Any = read_document(text)
    spec, parts = document["spec"], {}
    for written, checked in zip(spec["nodeSets"], check_written(text).spec.node_sets, strict=True):
        parts[checked.name] = _split(written, checked.node_names, checked.min_replicas, known)
    spec["nodeSets"] = [part for split in parts.values() for part in split]
    spec["partitions"] = [
        each | {"nodeSets": [part["name"] for name in each["nodeSets"] for part in parts[name]]}
        for each in spec["partitions"]
    ]
    if policy:
        spec["submitPolicy"] = spec.get("submitPolicy", {}) | {"source": policy}
    drop_weights_of_nothing(document)  # until the nodes that have it are seen
    completed = yaml.safe_dump(document, sort_keys=False)
    read_manifest(completed.encode())
    return completed


def _split(
    written: dict[str, Any], names: list[str], awake: int | None, known: Mapping[str, Hardware]
) -> list[dict[str, Any]]:
    stated = {*written, *(("gpus", "gpuDevices", "gpuType") if "gpus" in written else ())}
    kinds: dict[str, tuple[Hardware, list[str]]] = {}
    for name in names:
        hardware = {key: value for key, value in known.get(name, {}).items() if key not in stated and value}
        if {*hardware, *stated} >= {*_PLACEHOLDERS}:
            kinds.setdefault(repr(hardware), (hardware, []))[1].append(name)
    common, always_awake = {key: written[key] for key in written if key != "replicas"}, set(names[:awake])
    parts = []
    for number, (filled, members) in enumerate(kinds.values(), 1):
        part = deepcopy(common) | dict(filled) | {"hosts": hostlist.compress(members)}
        if number > 1:
            part["name"] = f"{written['name']}.{number}"
        if awake is not None:
            part["minReplicas"] = len(always_awake.intersection(members))
        parts.append(part)
    return parts
