"""The scheduler at scale: a real dispatcher and gateway, with simulated nodes on real connections."""

import asyncio
import gc
import subprocess
import time
from random import Random
from statistics import median, quantiles

import psutil
import uvloop

from batchyard.cli.processes import DISPATCHER
from batchyard.model.job import JobSpec, Script
from batchyard.model.resources import Resources
from batchyard.transport import requests
from benchmarks.run import Run
from benchmarks.table import BATCHYARD, Row, scaled
from tests.fleet import Fleet, fleet

_SCRIPT = Script(b"#!/bin/sh\n")
_NODES, _JOBS = 5000, 100_000
_MOST = {"choice": 5, "longest_pass": 1, "slow_answer": 50}
_LISTINGS = ("squeue", "sinfo", "sinfo -N")
_ASKING = r"""
while :; do began=${EPOCHREALTIME/.}; "$@" >/dev/null; echo $((${EPOCHREALTIME/.} - began)); sleep 0.05; done
"""


def cluster_spec(nodes: int, *, tree: bool) -> dict[str, object]:
    leaves = [
        {"name": f"leaf{first // 40}", "nodes": f"n[{first + 1}-{min(first + 40, nodes)}]"}
        for first in range(0, nodes, 40)
    ]
    return {
        "nodeSets": [{"name": "n", "replicas": nodes, "cpus": 32, "memory": "128Gi"}],
        "partitions": [{"name": "main", "nodeSets": ["n"]}],
        "topology": {"switches": [*leaves, {"name": "top", "switches": f"leaf[0-{len(leaves) - 1}]"}] * tree},
    }


def some_job(random: Random, nodes: int) -> JobSpec:
    """Parts of a node, a few whole nodes, tasks anywhere and, now and then, up to a fifth of the machine."""
    kind = random.random()
    if kind < 0.6:
        asked = Resources(
            cpus_per_task=random.randint(1, 32), memory_per_cpu=random.choice((1024, 2048, 4096))
        )
    elif kind < 0.9:
        asked = Resources(min_nodes=min(nodes, random.randint(1, 16)), exclusive=True)
    elif kind < 0.99:
        asked = Resources(tasks=random.randint(2, min(512, 32 * nodes)))
    else:
        asked = Resources(min_nodes=random.randint(1, max(1, nodes // 5)), tasks_per_node=32)
    return JobSpec("job", "/", asked, time_limit=round(10 * 288 ** random.random()))


async def _until_quiet(cluster: Fleet) -> requests.Diagnosis:
    """Until the dispatcher starts nothing more, and its last backfill pass is over."""
    before = None
    while True:
        await cluster.call(requests.GetJobs(requests.JobFilter((requests.JobRef(1),)), forecast=True))
        found = await cluster.call(requests.GetDiagnosis())
        if before == (before := (found.jobs["started"], found.backfill.total)):
            return found


async def _successions(cluster: Fleet, random: Random, count: int) -> list[float]:
    """From a job's end to the launch of another, where one follows."""
    times = []
    for id in random.sample(sorted(cluster.running), count):
        cluster.started.clear()
        began = time.perf_counter()
        cluster.finish(id)
        await asyncio.wait([waiter := asyncio.create_task(cluster.started.wait())], timeout=1)
        if not waiter.cancel():
            times.append(time.perf_counter() - began)
        await asyncio.sleep(0.05)
    return times


async def _seconds(cluster: Fleet, line: str) -> float:
    command, *arguments = line.split()
    began = time.perf_counter()
    words = [cluster.folder.commands / command, *arguments]
    await asyncio.to_thread(subprocess.run, words, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - began


async def measure(nodes: int, jobs: int, *, tree: bool = False) -> dict[str, float]:
    random = Random(8)
    async with fleet(cluster_spec(nodes, tree=tree), at_once=100) as cluster:
        gc.freeze()
        while sum(node.responding for node in (await cluster.call(requests.GetCluster())).nodes) < nodes:
            await asyncio.sleep(1)
        while (missing := jobs - (await cluster.call(requests.GetDiagnosis())).jobs["pending"]) > 0:
            specs = [some_job(random, nodes) for _ in range(min(missing + nodes // 10, 1000))]
            await cluster.call(requests.Submit(tuple(requests.Submission(spec, _SCRIPT) for spec in specs)))
        last = (await _until_quiet(cluster)).jobs["submitted"]
        await cluster.call(requests.ResetDiagnosis())
        command = ["bash", "-c", _ASKING, "-", cluster.folder.commands / "squeue", "-j", str(last)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as asking:
            launches = await _successions(cluster, random, min(150, len(cluster.running)))
            asking.kill()
            answers = [int(line) / 1000 for line in asking.stdout or ()]
        found = await cluster.call(requests.GetDiagnosis())
        listings = {line: await _seconds(cluster, line) for line in _LISTINGS}
        began = time.perf_counter()
        await cluster.call(requests.Explain(requests.JobRef(last)))
        return listings | {
            "choice": 1000 * found.main.seconds / found.main.total,
            "longest_choice": 1000 * found.main.most_seconds,
            "launch": 1000 * median(launches),
            "pass": found.backfill.seconds / max(1, found.backfill.total),
            "longest_pass": found.backfill.most_seconds,
            "answer": median(answers),
            "slow_answer": quantiles(answers, n=100)[-1],
            "slowest_answer": max(answers),
            "why": time.perf_counter() - began,
            "memory": psutil.Process(cluster.processes[DISPATCHER].pid).memory_info().rss / 1e6,
        }


def rows(scale: float) -> list[Row]:
    size = f"{scaled(_NODES, scale):,} nodes and {scaled(_JOBS, scale):,} waiting jobs"
    figures = [
        ("launch", "a job's end to the next one's launch", "ms"),
        ("choice", "a pass of the main scheduler", "ms"),
        ("longest_choice", "the longest", "ms"),
        ("pass", "a backfill pass", "s"),
        ("longest_pass", "the longest", "s"),
        ("answer", "`squeue -j` meanwhile", "ms"),
        ("slow_answer", "its 99th percentile", "ms"),
        ("slowest_answer", "the slowest", "ms"),
        *((line, f"`{line}`", "s") for line in _LISTINGS),
        ("why", "`batchyard why` of the last job", "s"),
    ]
    found = []
    for part, network in ("flat", ""), ("tree", ", 40 nodes to a switch"):
        found.append(Row(f"{part} memory", f"The dispatcher with {size}{network}", "MB", most=1000))
        found += [
            Row(f"{part} {key}", f"  {title}", unit, most=_MOST.get(key)) for key, title, unit in figures
        ]
    return found


def run(run: Run) -> None:
    for part in run.parts:
        figures = uvloop.run(
            measure(scaled(_NODES, run.scale), scaled(_JOBS, run.scale), tree=part == "tree")
        )
        run.section.record(BATCHYARD, {f"{part} {key}": figure for key, figure in figures.items()})
