"""BatchJobs against batch/v1 Jobs, on the rig. docs/batchjob.md gives the method."""

import http.client
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import median
from typing import Any

from benchmarks.table import Figures, Row, scaled
from tests.kubernetes.images import IMAGE
from tests.kubernetes.rig import Cluster, Namespace, Rig, until

_STARTS = 21
_BATCH_JOBS = 1000
_PLAIN_JOBS = 100
_CREATORS = 8
_IDLE_SECONDS = 10
_PATIENCE_SECONDS = 600


def _batch_job(name: str, **spec: object) -> dict[str, Any]:
    kind = {"apiVersion": "batchyard.dev/v1alpha1", "kind": "BatchJob"}
    return kind | {"metadata": {"name": name}, "spec": {"cluster": "lab", **spec}}


def _plain_job(name: str) -> dict[str, Any]:
    pod = {"restartPolicy": "Never", "containers": [{"name": "main", "image": IMAGE, "command": ["true"]}]}
    return {"metadata": {"name": name}, "spec": {"template": {"spec": pod}}}


def _start_seconds(cluster: Cluster, name: str) -> float:
    began = time.time()
    cluster.namespace.create("batchjobs", _batch_job(name, script="echo $EPOCHREALTIME", output=name))
    output = cluster.home / "batchjob" / name
    return float(until(lambda: output.exists() and output.read_text())) - began


def _rate(namespace: Namespace, plural: str, bodies: list[dict[str, Any]]) -> float:
    """Objects a second, from the first request until each has been seen Complete."""
    left = {body["metadata"]["name"] for body in bodies}
    version = namespace.rig.request("GET", namespace.path(plural))["metadata"]["resourceVersion"]
    with closing(http.client.HTTPConnection("localhost")) as watch, ThreadPoolExecutor(_CREATORS) as creators:
        watch.sock = socket.socket(socket.AF_UNIX)
        watch.sock.settimeout(_PATIENCE_SECONDS)
        watch.sock.connect(str(namespace.rig.folder / "api"))
        watch.request("GET", f"{namespace.path(plural)}?watch=true&resourceVersion={version}")
        events, began = watch.getresponse(), time.monotonic()
        created = creators.map(lambda body: namespace.create(plural, body), bodies)
        while left:
            body = json.loads(events.readline())["object"]
            holding = {
                c["type"] for c in body.get("status", {}).get("conditions", ()) if c["status"] == "True"
            }
            assert "Failed" not in holding, body
            if "Complete" in holding:
                left.discard(body["metadata"]["name"])
        assert all(created)
        return len(bodies) / (time.monotonic() - began)


def _idle_writes(namespace: Namespace) -> float:
    namespace.create("batchjobs", _batch_job("running", command=["sleep", "3600"]))
    namespace.create("batchjobs", _batch_job("held", command=["true"], hold=True))
    until(lambda: namespace.get("batchjobs", "running").get("status", {}).get("state") == "RUNNING")
    until(lambda: namespace.get("batchjobs", "held").get("status", {}).get("reason") == "JobHeldUser")
    until(lambda: namespace.get("batchclusters", "lab")["status"]["jobs"] == {"pending": 1, "running": 1})
    before = namespace.rig.api_writes()
    time.sleep(_IDLE_SECONDS)
    return float(namespace.rig.api_writes() - before)


def measure(rig: Rig, scale: float) -> Figures:
    batch_jobs, plain_jobs = scaled(_BATCH_JOBS, scale), scaled(_PLAIN_JOBS, scale)
    namespace = rig.namespace()
    try:
        cluster = namespace.cluster().create().settled()
        start = median(_start_seconds(cluster, f"start-{n}") for n in range(_STARTS))
        ours = _rate(
            namespace, "batchjobs", [_batch_job(f"job-{n}", command=["true"]) for n in range(batch_jobs)]
        )
        writes = _idle_writes(namespace)
        plain = _rate(namespace, "jobs", [_plain_job(f"job-{n}") for n in range(plain_jobs)])
    finally:
        namespace.remove()
    return {"start": 1000 * start, "rate": ours, "plain": plain, "ratio": ours / plain, "job writes": writes}


def rows(scale: float) -> list[Row]:
    return [
        Row("start", "`BatchJob` created to script running", "ms", most=300),
        Row("rate", f"{scaled(_BATCH_JOBS, scale):,} `BatchJob`s to Complete", "a second", least=60),
        Row("plain", "  `batch/v1` Jobs instead", "a second"),
        Row("ratio", "  the ratio of those", "times", least=5),
        Row("job writes", f"  API writes in {_IDLE_SECONDS} idle seconds with them", "", most=0),
    ]
