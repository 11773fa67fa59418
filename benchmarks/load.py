"""The cluster under load: nodes that all reconnect, crowds of commands, floods and long runs. Needs root."""

import argparse
import asyncio
import multiprocessing
import resource
import subprocess
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from statistics import median

import psutil
import uvloop

from batchyard.cli.processes import DISPATCHER, GATEWAY
from batchyard.model.job import JobRef, JobSpec, Script
from batchyard.transport import requests
from tests import crowd
from tests.fleet import Fleet, fleet
from tests.harness import ALICE, BOB, Cluster

_SCRIPT = Script(b"#!/bin/sh\n")
_BRIEFLY_KEPT = {"keepFinishedSeconds": 1}
_FLOODS = {
    "nobody else": (),
    "a flood of sbatch": (200, "sbatch", "--hold", "--wrap=true"),
    "a flood of squeue": (200, "squeue"),
    "a flood of sacct": (200, "sacct", "-a"),
    "a flood of connections": (5000,),
}


def _say(what: str, figures: object) -> None:
    print(f"{what:62} {figures}", flush=True)


def _megabytes(pid: int) -> int:
    return round(psutil.Process(pid).memory_info().rss / 1e6)


@asynccontextmanager
async def _simulated(nodes: int) -> AsyncIterator[Fleet]:
    spec = {
        "nodeSets": [{"name": "n", "replicas": nodes, "cpus": 8, "memory": "32Gi"}],
        "partitions": [{"name": "main", "nodeSets": ["n"]}],
        "jobs": _BRIEFLY_KEPT,
    }
    async with fleet(spec) as cluster:
        await cluster.until_linked()
        yield cluster


async def _submit(cluster: Fleet, count: int, *, hold: bool = False) -> None:
    submission = requests.Submission(JobSpec("job", "/", hold=hold), _SCRIPT)
    for first in range(0, count, 1000):
        await cluster.call(requests.Submit((submission,) * min(1000, count - first)))


async def reconnection(scale: float) -> None:
    nodes = round(1000 * scale)
    async with _simulated(nodes) as cluster:
        await _submit(cluster, 8 * nodes)
        while len(cluster.running) < 8 * nodes:
            await asyncio.sleep(0.1)
        began = time.perf_counter()
        cluster.kill(DISPATCHER)
        cluster.start(DISPATCHER)
        await cluster.until_linked()
        _say(
            f"{nodes} full nodes are back after a kill of the dispatcher",
            f"{time.perf_counter() - began:.1f} s",
        )
        jobs = (await cluster.call(requests.GetJobs())).jobs
        assert [(job.state, job.attempt) for job in jobs] == [("RUNNING", 0)] * 8 * nodes


async def floods(scale: float) -> None:
    async with _simulated(4) as cluster:
        await _submit(cluster, round(10_000 * scale), hold=True)
        socket, commands = cluster.folder.socket, cluster.folder.commands
        # The flood of submissions comes last, since it lengthens the queue.
        for name, flood in sorted(_FLOODS.items(), key=lambda item: "sbatch" in item[1]):
            flooder = multiprocessing.Process(target=flood and crowd.flood, args=(ALICE, socket, *flood))
            flooder.start()
            await asyncio.sleep(1)
            times = []
            for command in [("sbatch", "--hold", "--wrap=true"), ("squeue", "--me"), ("sacct", "-j1")] * 3:
                began = time.perf_counter()
                subprocess.run(
                    [commands / command[0], *command[1:]], user=BOB, cwd="/", check=True, capture_output=True
                )
                times.append(1000 * (time.perf_counter() - began))
            flooder.kill()
            _say(
                f"A user's commands beside {name}",
                f"median {median(times):.0f} ms, slowest {max(times):.0f} ms",
            )


async def batches(scale: float) -> None:
    size, rates, memory = round(20_000 * scale), [], {DISPATCHER: [], GATEWAY: []}
    async with _simulated(50) as cluster:
        for _ in range(10):
            began, submitting, ended = time.perf_counter(), asyncio.create_task(_submit(cluster, size)), 0
            while ended < size:
                await cluster.started.wait()
                cluster.started.clear()
                for job in list(cluster.running):
                    cluster.finish(job)
                    ended += 1
            await submitting
            rates.append(round(size / (time.perf_counter() - began)))
            await asyncio.sleep(1.5)
            for name, figures in memory.items():
                figures.append(_megabytes(cluster.processes[name].pid))
    _say(f"Ten batches of {size} simulated jobs: jobs a second", rates)
    for name, figures in memory.items():
        _say(f"    the {name}'s MB after each", figures)


def _array(cluster: Cluster, tasks: int, script: str) -> float:
    began = time.perf_counter()
    job = cluster.submit(f"--array=1-{tasks}", "-o/dev/null", "--wrap", script)
    ended = cluster.call(requests.WaitEnded((JobRef(job),))).jobs
    assert [(job.state, job.attempt) for job in ended] == [("COMPLETED", 0)] * tasks
    return time.perf_counter() - began


def real_jobs(scale: float) -> None:
    """Last, since the lowered limit may not be raised again."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (512, 512))
    with closing(Cluster(nodes=2, cpus=16, jobs=_BRIEFLY_KEPT)) as cluster:
        cluster.up()
        tasks = round(5000 * scale)
        _say(f"An array of {tasks} tasks under `ulimit -n 512`", f"{_array(cluster, tasks, 'true'):.1f} s")
        began = time.perf_counter()
        cluster.sh(
            "for _ in {1..200}; do sbatch --wait -o/dev/null --wrap true & all+=($!); done; for each in ${all[@]}; do wait $each || exit; done"
        )
        _say("200 of `sbatch --wait` at once", f"{time.perf_counter() - began:.1f} s")
        size, rates, memory = round(200 * scale), [], {GATEWAY: [], "n1": []}
        for _ in range(10):
            rates.append(round(size / _array(cluster, size, "srun true")))
            for name, figures in memory.items():
                figures.append(_megabytes(cluster.pid(name)))
        _say(f"Ten batches of {size} real jobs, each with a step: jobs a second", rates)
        _say("    the gateway's MB after each", memory[GATEWAY])
        _say("    a container service's MB after each", memory["n1"])


def main() -> None:
    parts = {part.__name__: part for part in (reconnection, floods, batches, real_jobs)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.load", description=__doc__)
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--scale", type=float, default=1, help="of the numbers of nodes and jobs")
    options = parser.parse_args()
    for name, part in parts.items():
        if name in (options.only or parts) and (work := part(options.scale)):
            uvloop.run(work)


if __name__ == "__main__":
    main()
