"""The cluster under load: nodes that all reconnect, floods, crowds of commands and long runs. Needs root."""

import asyncio
import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from statistics import median

import psutil
import uvloop

from batchyard.cli.processes import DISPATCHER, GATEWAY
from batchyard.model.job import JobRef, JobSpec, Script
from batchyard.transport import requests
from benchmarks.run import Run
from benchmarks.table import BATCHYARD, Figures, Row, scaled
from tests import crowd
from tests.fleet import Fleet, fleet
from tests.harness import ALICE, BOB, Cluster

_NODES, _QUEUE, _BATCH, _ARRAY, _REAL_BATCH = 1000, 10_000, 20_000, 5000, 200
_SCRIPT = Script(b"#!/bin/sh\n")
_BRIEFLY_KEPT = {"keepFinishedSeconds": 1}
_SBATCH = ("sbatch", "--hold", "--wrap=true")
# The submissions come last, since they lengthen the queue.
_FLOODS = {
    "squeue": (200, "squeue"),
    "sacct": (200, "sacct", "-a"),
    "idle connections": (5000,),
    "sbatch": (200, *_SBATCH),
}
_CROWD = 'for _ in {1..200}; do "$@" & all+=($!); done; for each in "${all[@]}"; do wait $each || exit; done'


def rows(scale: float) -> list[Row]:
    def batches(part: str, what: str, *daemons: str) -> list[Row]:
        return [
            Row(f"{part} rate", f"Ten batches of {what}", "jobs/s"),
            Row(f"{part} kept", "  the rate of the last three, against the first three", "%", least=90),
            *(
                Row(f"{part} {name}", f"  the growth of {name} after the third", "MB", most=10)
                for name in daemons
            ),
        ]

    return [
        Row(
            "reconnect", f"{scaled(_NODES, scale):,} full nodes are back after a kill of the dispatcher", "s"
        ),
        Row("churn", "  its growth each time that they all reconnect again", "MB"),
        Row("alone", f"A user's sbatch, squeue and sacct with {scaled(_QUEUE, scale):,} jobs queued", "ms"),
        *(Row(name, f"  beside another's {width:,} {name}", "ms") for name, (width, *_) in _FLOODS.items()),
        *batches("simulated", f"{scaled(_BATCH, scale):,} jobs on simulated nodes", DISPATCHER, GATEWAY),
        Row("cost", "  the dispatcher's CPU time for the last three, against the first three", "%", most=110),
        Row("array", f"An array of {scaled(_ARRAY, scale):,} tasks under `ulimit -n 512`", "s"),
        Row("crowd", "200 `sbatch --wait` at once, under the same limit", "s"),
        *batches("real", f"{scaled(_REAL_BATCH, scale):,} real jobs with a step each", "n1", GATEWAY),
    ]


def _megabytes(pid: int) -> float:
    return psutil.Process(pid).memory_info().rss / 1e6


def _trend(part: str, rates: list[float], memory: dict[str, list[float]]) -> Figures:
    for name, series in {"jobs/s": rates, **memory}.items():
        print(f"load, {part} batches: {name}", *map(round, series), file=sys.stderr)
    figures = {"rate": median(rates), "kept": 100 * median(rates[-3:]) / median(rates[:3])}
    figures |= {name: sizes[-1] - sizes[2] for name, sizes in memory.items()}
    return {f"{part} {key}": figure for key, figure in figures.items()}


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


async def _reconnect(scale: float) -> Figures:
    nodes = scaled(_NODES, scale)
    async with _simulated(nodes) as cluster:
        await _submit(cluster, 8 * nodes)
        while len(cluster.running) < 8 * nodes:
            await asyncio.sleep(0.1)
        began = time.perf_counter()
        cluster.kill(DISPATCHER)
        cluster.start(DISPATCHER)
        await cluster.until_linked()
        seconds, sizes = time.perf_counter() - began, []
        for _ in range(4):
            for node in cluster.nodes.values():
                node.link.close()
            await asyncio.sleep(0.4)
            await cluster.until_linked()
            sizes.append(_megabytes(cluster.processes[DISPATCHER].pid))
        jobs = (await cluster.call(requests.GetJobs())).jobs
        assert [(job.state, job.attempt) for job in jobs] == [("RUNNING", 0)] * 8 * nodes
        return {"reconnect": seconds, "churn": (sizes[-1] - sizes[0]) / 3}


def _bystander(cluster: Fleet) -> float:
    """The mean of a few commands, in milliseconds."""
    commands, began = [_SBATCH, ("squeue", "--me"), ("sacct", "-j1")] * 3, time.perf_counter()
    for name, *words in commands:
        subprocess.run(
            [cluster.folder.commands / name, *words], user=BOB, cwd="/", check=True, capture_output=True
        )
    return 1000 * (time.perf_counter() - began) / len(commands)


async def _floods(scale: float) -> Figures:
    async with _simulated(4) as cluster:
        await _submit(cluster, scaled(_QUEUE, scale), hold=True)
        figures = {"alone": await asyncio.to_thread(_bystander, cluster)}
        for name, flood in _FLOODS.items():
            flooder = multiprocessing.Process(
                target=crowd.flood, args=(ALICE, cluster.folder.socket, *flood), daemon=True
            )
            flooder.start()
            await asyncio.sleep(1)
            figures[name] = await asyncio.to_thread(_bystander, cluster)
            assert flooder.is_alive()
            flooder.kill()
        return figures


async def _batches(scale: float) -> Figures:
    size, rates, memory = scaled(_BATCH, scale), [], {DISPATCHER: [], GATEWAY: []}
    async with _simulated(50) as cluster:
        dispatcher = psutil.Process(cluster.processes[DISPATCHER].pid)
        spent = [sum(dispatcher.cpu_times()[:2])]
        for _ in range(10):
            began, submitting, ended = time.perf_counter(), asyncio.create_task(_submit(cluster, size)), 0
            while ended < size:
                await cluster.started.wait()
                cluster.started.clear()
                ended += len(cluster.running)
                for job in list(cluster.running):
                    cluster.finish(job)
            await submitting
            rates.append(size / (time.perf_counter() - began))
            await asyncio.sleep(1.5)  # for the finished jobs to be forgotten
            spent.append(sum(dispatcher.cpu_times()[:2]))
            for name, sizes in memory.items():
                sizes.append(_megabytes(cluster.processes[name].pid))
    return _trend("simulated", rates, memory) | {
        "cost": 100 * (spent[-1] - spent[-4]) / (spent[3] - spent[0])
    }


def _array(cluster: Cluster, tasks: int, script: str) -> float:
    began = time.perf_counter()
    job = cluster.submit(f"--array=1-{tasks}", "-o/dev/null", "--wrap", script)
    ended = cluster.call(requests.WaitEnded((JobRef(job),))).jobs
    assert [(job.state, job.attempt) for job in ended] == [("COMPLETED", 0)] * tasks
    return time.perf_counter() - began


async def _real(scale: float) -> Figures:
    with closing(Cluster(nodes=2, cpus=16, jobs=_BRIEFLY_KEPT)) as cluster:
        cluster.up(under=("prlimit", "--nofile=512:512"))
        figures = {"array": _array(cluster, scaled(_ARRAY, scale), "true")}
        began = time.perf_counter()
        cluster.sh("bash", "-c", _CROWD, "-", "sbatch", "--wait", "-o/dev/null", "--wrap=true")
        figures["crowd"] = time.perf_counter() - began
        size, rates, memory = scaled(_REAL_BATCH, scale), [], {"n1": [], GATEWAY: []}
        for _ in range(10):
            rates.append(size / _array(cluster, size, "srun true"))
            for name, sizes in memory.items():
                sizes.append(_megabytes(cluster.pid(name)))
        return figures | _trend("real", rates, memory)


def run(run: Run) -> None:
    parts = {"reconnect": _reconnect, "floods": _floods, "batches": _batches, "real": _real}
    for part in run.parts:
        with run.attempt(part):
            run.section.record(BATCHYARD, uvloop.run(parts[part](run.scale)))


if __name__ == "__main__":
    os.execv(sys.executable, [sys.executable, "-m", "benchmarks", "load", *sys.argv[1:]])
