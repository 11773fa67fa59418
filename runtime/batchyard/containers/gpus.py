"""Finds this machine's GPUs."""

import os
import re
from pathlib import Path

from batchyard.model.manifest import NodeSet

DEVICES = Path("/dev")


def nvidia_files(devices: Path = DEVICES) -> dict[int, Path]:
    """By minor number, in order."""
    names = (re.fullmatch(r"nvidia([0-9]+)", name) for name in os.listdir(devices))
    return dict(sorted((int(match[1]), devices / match[0]) for match in names if match))


def are_pretended(node_set: NodeSet, devices: Path = DEVICES) -> bool:
    """Whether `batchyard up` lets the set's jobs run without the GPUs that they are given."""
    return bool(node_set.gpus) and not node_set.gpu_devices and not nvidia_files(devices)


def shortage(node_set: NodeSet, devices: Path = DEVICES) -> str:
    """Counts rather than names, since a pod has its GPUs under the host's numbers."""
    if node_set.gpu_devices:
        found = sum(map(os.path.exists, node_set.gpu_devices))
    else:
        found = node_set.gpus and (len(nvidia_files(devices)) or len(list(devices.glob("dri/renderD*"))))
    if found >= node_set.gpus:
        return ""
    return f"gres/gpu count reported lower than configured ({found} < {node_set.gpus})"
