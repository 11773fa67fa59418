"""The CPU time that each container plugin spends on one job. `cgroup` needs root."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

from batchyard.model.step import BATCH_STEP
from batchyard.plugins.container.cgroup import Cgroup
from batchyard.plugins.container.interface import ContainerPlugin, ContainerSpec, Site
from batchyard.plugins.container.process import Process

JOBS = 300
CASES: list[tuple[type[ContainerPlugin], str, dict[str, Any]]] = [
    (Process, "any", {}),
    (Cgroup, "a batch script", {}),
    (Cgroup, "with device rules", {"denied_devices": ("/dev/full",)}),
    (Cgroup, "with a cpuset", {"cpus": (min(os.sched_getaffinity(0)),)}),
]


def one_job(plugin: ContainerPlugin, job: ContainerSpec) -> float:
    spent = []

    def timed(operation: Callable[..., Any], *arguments: object) -> Any:
        began = time.thread_time()
        result = operation(*arguments)
        spent.append(time.thread_time() - began)
        return result

    timed(plugin.create, job)
    step = timed(plugin.attach, job, BATCH_STEP, job.memory)
    reader, writer = os.pipe()
    if not (task := os.fork()):
        timed(step.enter)
        os.write(writer, str(spent[-1]).encode())
        os._exit(0)
    os.close(writer)
    os.waitpid(task, 0)
    with open(reader) as entering:
        spent.append(float(entering.read()))
    timed(step.out_of_memory)
    timed(step.close)
    timed(plugin.purge, job)
    timed(plugin.delete, job)
    return sum(spent)


def main() -> None:
    for kind, case, settings in CASES:
        with tempfile.TemporaryDirectory() as folder:
            plugin = kind(Site("bench", folder))
            description = plugin.prepare()
            costs = [one_job(plugin, ContainerSpec(job, 0, 0, 100, **settings)) for job in range(JOBS)]
            plugin.release()
        print(f"{description:12} {case:18} {statistics.median(costs) * 1000:.2f} ms")


if __name__ == "__main__":
    main()
