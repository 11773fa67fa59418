"""The manifest of a cluster whose one node is this machine."""

import os
import re
import socket
from pathlib import Path

import psutil
import yaml


def describe_this_machine(devices: Path = Path("/dev")) -> bytes:
    host = re.sub(r"[^A-Za-z0-9_-]", "-", socket.gethostname().partition(".")[0])[:63].lstrip("_-")
    gpus = sorted(
        (path for path in devices.glob("nvidia*") if re.fullmatch(r"nvidia[0-9]+", path.name)),
        key=lambda path: int(path.name.removeprefix("nvidia")),
    )
    node = {
        "name": "local",
        "hosts": host or "localhost",
        "cpus": len(os.sched_getaffinity(0)),
        "memory": f"{psutil.virtual_memory().total >> 20}Mi",
    }
    if gpus:
        node |= {"gpus": len(gpus), "gpuDevices": [str(path) for path in gpus]}
    manifest = {
        "apiVersion": "batchyard.dev/v1alpha1",
        "kind": "BatchCluster",
        "metadata": {"name": "local"},
        "spec": {
            "nodeSets": [node],
            "partitions": [{"name": "main", "nodeSets": ["local"], "default": True}],
        },
    }
    return yaml.safe_dump(manifest, sort_keys=False).encode()
