"""Batchyard on a real one-node Kubernetes: `make bench-kubernetes`."""

import time
from statistics import median

from benchmarks import batchjobs
from tests.harness import eventually
from tests.kubernetes.rig import PATIENCE, SMALL, Rig, kubernetes, until

Row = tuple[str, str, str, bool]
_REPEATS = 3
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


def measure(rig: Rig) -> list[Row]:
    runs = [_start(rig, 0 if number else _IDLE_SECONDS) for number in range(_REPEATS)]
    seconds, writes = median(run[0] for run in runs), runs[0][1]
    return [
        ("Apply to Ready: two nodes and a login pod", f"{seconds:.1f} s", "at most 15 s", seconds <= 15),
        (f"API writes in {_IDLE_SECONDS} idle seconds", f"{writes:.0f}", "0", writes == 0),
    ]


def main() -> None:
    with kubernetes() as rig:
        rig.install()
        rows = measure(rig) + batchjobs.measure(rig)
    print("\n| Workload | Batchyard | Target | Result |\n| --- | --- | --- | --- |")
    for title, figure, target, met in rows:
        print(f"| {title} | {figure} | {target} | {'met' if met else 'MISSED'} |")


if __name__ == "__main__":
    main()
