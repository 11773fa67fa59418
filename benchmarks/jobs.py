"""Jobs and steps. Each workload checks that its work was really done."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from statistics import median

import psutil

from batchyard import Client, JobRequest
from benchmarks.run import Run
from benchmarks.sides import SIDES, Side, WorkloadError, scratch, timings
from benchmarks.table import Figures, Row, scaled

Workload = Callable[[Side, Path, float], Figures]
_MB = 1e6
_CPUS = 32


def rows(scale: float) -> list[Row]:
    return [
        Row("array", f"{scaled(2000, scale):,}-task array, submit to empty queue", "s", speedup=10),
        Row("history", "  `sacct -j` of it, with its steps", "ms", speedup=2),
        Row("seff", "  `seff` of it", "ms"),
        Row("first", "`sbatch` to first instruction, idle cluster", "ms", speedup=10),
        Row("loop", f"{scaled(500, scale):,} `sbatch` calls in a loop, to empty queue", "s", speedup=2),
        Row("steps", f"{scaled(100, scale):,} one-task steps in an allocation", "s", speedup=2),
        Row("wide", "`srun -N4 -n32`", "ms", speedup=3),
        Row("output", f"{scale:g} GB of task output", "s", speedup=2),
        Row("peak", "  peak memory that it adds", "MB"),
        Row("api", f"`Client.submit_many` of {scaled(20_000, scale):,}", "a second", least=5000),
        Row("api cancel", "  `Client.cancel` of them", "s"),
        Row("idle", "Memory of an idle node's service", "MB", most=60),
        Row("job", "Private memory that a running job adds", "MB", most=5),
    ]


def _require_each_once(path: Path, count: int) -> None:
    if sorted(map(int, path.read_text().split())) != list(range(1, count + 1)):
        raise WorkloadError(f"the {count} pieces of work did not each run exactly once")


def array(side: Side, work: Path, scale: float) -> Figures:
    count = scaled(2000, scale)
    script = f"""
        task='echo $SLURM_ARRAY_TASK_ID >>ran'
        all() {{ id=$(sbatch --parsable -a 1-{count} -o /dev/null --wrap "$task"); drained; }}
        history() {{ sacct -n -j $id >history; }}
        efficiency() {{ seff $id >efficiency; }}
        timed all; has_lines {2 * count} sacct -n -j $id; timed history; timed history; timed history"""
    seconds, *reports = side.run(script + ("; timed efficiency" if side.folder else ""), work)
    _require_each_once(work / "ran", count)
    figures = {"array": seconds, "history": 1000 * median(reports[:3])}
    return figures | ({"seff": 1000 * reports[3]} if side.folder else {})


def first(side: Side, work: Path, scale: float) -> Figures:
    (work / "job.sh").write_text("#!/bin/bash\necho ${EPOCHREALTIME/.} >started\n")
    # The pauses vary, so that submissions do not fall into step with a scheduler's timer.
    script = f"""
        for i in $(seq {scaled(15, min(scale, 1))}); do
            rm -f started; sleep 0.$((20 + i * 37 % 80))
            began=${{EPOCHREALTIME/.}}; sbatch -Q -o /dev/null job.sh
            until [ -s started ]; do sleep 0.1; done
            echo $(($(<started) - began)); drained
        done"""
    return {"first": median(side.run(script, work)) * 1000}


def loop(side: Side, work: Path, scale: float) -> Figures:
    count = scaled(500, scale)
    script = f"""
        all() {{ for i in $(seq {count}); do sbatch -Q -o /dev/null --wrap "echo $i >>ran"; done; drained; }}
        timed all"""
    (seconds,) = side.run(script, work)
    _require_each_once(work / "ran", count)
    return {"loop": seconds}


def api(side: Side, work: Path, scale: float) -> Figures:
    if not side.folder:
        return {}
    count = scaled(20_000, scale)
    client = Client(side.folder)
    began = time.perf_counter()
    ids = client.submit_many(JobRequest(f"echo {number}", workdir=work, hold=True) for number in range(count))
    seconds = time.perf_counter() - began
    if len(ids) != count or {job.id for job in client.jobs()} != set(ids):
        raise WorkloadError("the queue does not hold the jobs that were acknowledged")
    began = time.perf_counter()
    client.cancel(ids)
    cancelling = time.perf_counter() - began
    side.run("drained", work)
    return {"api": count / seconds, "api cancel": cancelling}


def _matching(processes: Iterable[psutil.Process], *parts: str) -> list[psutil.Process]:
    return [process for process in processes if any(part in " ".join(process.cmdline()) for part in parts)]


def memory(side: Side, work: Path, scale: float) -> Figures:
    ancestor = psutil.Process(side.ancestor)

    def private_on_nodes() -> int:
        everything = ancestor.children(recursive=True)
        counted = set(everything) - set(_matching(everything, *side.central))
        return sum(process.memory_full_info().uss for process in counted if process.name() != "sleep")

    time.sleep(2)
    matches = _matching(ancestor.children(recursive=True), side.node_service)
    service = next(process for process in matches if process.parent() not in matches)
    helpers = sum(child.memory_full_info().uss for child in service.children(recursive=True))
    idle = service.memory_info().rss + helpers
    before = private_on_nodes()
    script = f"""
        sbatch -Q -a 1-{_CPUS} -o /dev/null --wrap 'echo $SLURM_ARRAY_TASK_ID >>ran; exec sleep 600'
        touch ran; until [ "$(wc -l <ran)" = {_CPUS} ]; do sleep 0.1; done; sleep 3"""
    side.run(script, work)
    added = private_on_nodes() - before
    _require_each_once(work / "ran", _CPUS)
    side.run('scancel -u "$(id -un)"; drained', work)
    return {"idle": idle / _MB, "job": added / _CPUS / _MB}


def steps(side: Side, work: Path, scale: float) -> Figures:
    count = scaled(100, scale)
    script = f"""
        all() {{ for i in $(seq {count}); do srun -n1 echo $i >>ran; done; }}
        export -f all timed; salloc -Q -n1 bash -ec 'timed all'; drained"""
    (seconds,) = side.run(script, work)
    _require_each_once(work / "ran", count)
    return {"steps": seconds}


def wide(side: Side, work: Path, scale: float) -> Figures:
    count = scaled(20, scale)
    script = f"""
        one() {{ srun -Q -N4 -n{_CPUS} printenv SLURM_PROCID >>ranks; }}
        for _ in $(seq {count}); do timed one; drained; done"""
    seconds = side.run(script, work)
    if sorted(map(int, (work / "ranks").read_text().split())) != sorted([*range(_CPUS)] * count):
        raise WorkloadError("some ranks did not run")
    return {"wide": median(seconds) * 1000}


def output(side: Side, work: Path, scale: float) -> Figures:
    size = scaled(10**9, scale)
    roots = [psutil.Process(side.ancestor)]

    def resident() -> int:
        total = 0
        with suppress(psutil.NoSuchProcess):
            for process in [child for root in roots for child in root.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    total += process.memory_info().rss
        return total

    before = peak = resident()
    process = side.start(
        f"all() {{ srun -Q head -c {size} /dev/zero | wc -c >size; }}; timed all; drained", work
    )
    roots.append(psutil.Process(process.pid))
    while process.poll() is None:
        peak = max(peak, resident())
        time.sleep(0.2)
    (seconds,) = timings(process)
    if int((work / "size").read_text()) != size:
        raise WorkloadError("some output was lost or repeated")
    return {"output": seconds, "peak": (peak - before) / _MB}


WORKLOADS: dict[str, Workload] = {
    workload.__name__: workload for workload in (memory, first, array, loop, steps, wide, output, api)
}


def run(run: Run) -> None:
    for name in run.sides:
        with run.attempt(name), SIDES[name]() as side:
            for part in run.parts:
                with run.attempt(f"{part}, {name}"), scratch() as work:
                    run.section.record(name, WORKLOADS[part](side, work, run.scale))
