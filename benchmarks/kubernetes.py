"""Batchyard on a real one-node Kubernetes."""

import time

from benchmarks import batchjobs
from benchmarks.run import Run, make
from benchmarks.table import BATCHYARD, Row
from tests.harness import eventually
from tests.kubernetes.rig import PATIENCE, SMALL, Rig, kubernetes, until

_IDLE_SECONDS = 70  # longer than the operator's longest period


def _start(rig: Rig, idle_seconds: float) -> tuple[float, float]:
    """The seconds to Ready, and the writes while it is idle."""
    namespace = rig.namespace()
    login = {"replicas": 1, "template": {"spec": {"containers": [SMALL]}}}
    cluster = namespace.cluster(kubernetes={"login": login})
    began = time.monotonic()
    cluster.create()
    eventually(lambda: cluster.condition("Ready").get("status") == "True", PATIENCE, 0.1)
    seconds = time.monotonic() - began
    cluster.settled()
    time.sleep(2)
    before = rig.api_writes()
    time.sleep(idle_seconds)
    writes = rig.api_writes() - before
    namespace.remove()
    until(lambda: not namespace.list("pods"))
    return seconds, writes


def rows(scale: float) -> list[Row]:
    return [
        Row("ready", "Apply to Ready: two nodes and a login pod", "s", most=15),
        Row("writes", f"API writes in {_IDLE_SECONDS} idle seconds", "", most=0),
        *batchjobs.rows(scale),
    ]


def run(run: Run) -> None:
    make("kube-tools")
    with kubernetes() as rig:
        rig.install()
        if "cluster" in run.parts:
            _start(rig, 0)  # the first also waits for the operator to start
            run.section.record(BATCHYARD, {"ready": _start(rig, 0)[0]})
        if "idle" in run.parts:
            run.section.record(BATCHYARD, {"writes": _start(rig, _IDLE_SECONDS)[1]})
        if "batchjobs" in run.parts:
            run.section.record(BATCHYARD, batchjobs.measure(rig, run.scale))
