"""The manifest of a cluster whose one node is this machine."""

import os
import re
import socket
from pathlib import Path

import psutil
import yaml

from batchyard.containers.gpus import DEVICES, nvidia_files
from batchyard.containers.sampling import nvml
from batchyard.model.gres import detected_types


def describe_this_machine(devices: Path = DEVICES) -> bytes:
    host = re.sub(r"[^A-Za-z0-9_-]", "-", socket.gethostname().partition(".")[0])[:63].lstrip("_-")
    models = nvml.models()  # first, since NVML makes the device files that are missing
    gpus = nvidia_files(devices)
    node = {
        "name": "local",
        "hosts": host or "localhost",
        "cpus": len(os.sched_getaffinity(0)),
        "memory": f"{psutil.virtual_memory().total >> 20}Mi",
    }
    if gpus:
        node |= {"gpus": len(gpus), "gpuDevices": [str(path) for path in gpus.values()]}
    if kind := detected_types([models.get(minor, "") for minor in gpus]):
        node["gpuType"] = kind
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
