"""Batchyard's sh5util beside Slurm's on the same files, and what sampling costs."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from filecmp import cmp
from pathlib import Path

import h5py
import numpy as np
import psutil

from batchyard.hdf5.objects import GrowingTable, subgroup
from benchmarks import table
from benchmarks.run import Run
from benchmarks.sides import WorkloadError, scratch
from benchmarks.table import Figures, Row, scaled
from tests.harness import BATCHYARD, REPOSITORY, Cluster, eventually, slurm_rig

SHAPES = {"short": (2, 1, 60), "broad": (256, 2, 600), "long": (16, 1, 86_400)}
"""Nodes, steps and samples, with 8 tasks on each node."""
_SAMPLING_SECONDS = 8
_MEASURE = """
import os, subprocess, sys, time
began = time.monotonic()
_, status, used = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(status, time.monotonic() - began, used.ru_maxrss / 1000)
"""


def timed(prefix: Sequence[str | Path], *command: str | Path) -> tuple[float, float]:
    """Seconds and peak MB, taken inside the rig, and with earlier writes already on disk."""
    os.sync()
    done = subprocess.run([*prefix, sys.executable, "-c", _MEASURE, *command], capture_output=True, text=True)
    status, seconds, peak = map(float, done.stdout.split())
    if status:
        raise WorkloadError(done.stderr)
    return seconds, peak


def rewrite_as_sampled(folder: Path) -> None:
    """The same samples, in the tables that Batchyard's nodes write."""
    for path in sorted(folder.iterdir()):
        with h5py.File(path) as old, h5py.File(draft := path.with_suffix(".new"), "w") as new:
            ((name, node),) = old.items()
            new.create_group(name).attrs.update(node.attrs)
            tasks = subgroup(new[name].id, "Tasks")
            for rank, samples in node["Tasks"].items():
                GrowingTable(tasks, rank, samples.dtype, len(samples)).append(np.asarray(samples))
        draft.replace(path)


def compare(shape: str, scale: float, rig: Sequence[str | Path]) -> tuple[Figures, Figures]:
    slurm: Figures = {}
    ours: Figures = {}
    nodes, steps, samples = SHAPES[shape]
    with scratch() as work:
        size = (f"--nodes={scaled(nodes, scale)}", f"--steps={steps}", f"--samples={samples}")
        subprocess.run([sys.executable, REPOSITORY / "tests/rigs/profile-files", work, *size], check=True)
        theirs, own, merged = work / "theirs", work / "ours", work / "job.h5"
        peaks = []

        def run_ours(key: str, *arguments: str | Path) -> None:
            own.unlink(missing_ok=True)
            ours[f"{shape} {key}"], peak = timed((), *BATCHYARD, "sh5util", "-j1", *arguments, "-o", own)
            peaks.append(peak)

        merging = ("-S", "-p", work, "-u", "root")
        slurm[f"{shape} merge"] = timed(rig, "sh5util", "-j1", *merging, "-o", merged)[0]
        run_ours("merge", *merging)
        for level in ("Totals", "TimeSeries"):
            extracting = ("-E", "-l", f"Node:{level}", "-s", "Tasks", "-i", merged)
            slurm[f"{shape} {level}"] = timed(rig, "sh5util", "-j1", *extracting, "-o", theirs)[0]
            run_ours(level, *extracting)
            if not cmp(theirs, own, shallow=False):
                raise WorkloadError(f"the extracts of {shape} {level} differ")
            theirs.unlink()
        run_ours("items", "-I", "-d", "RSS", "-i", merged)
        run_ours("parquet", "-E", "-l", "Node:TimeSeries", "--format=parquet", "-i", merged)
        ours[f"{shape} page"], peak = timed((), *BATCHYARD, "report", "job", merged, "-o", own)
        peaks.append(peak)
        if shape == "long":
            rewrite_as_sampled(work / "root")
            slurm["long sampled"] = slurm["long merge"]
            run_ours("sampled", *merging)
        run_ours("verified", *merging[1:])
        ours[f"{shape} peak"] = max(peaks)
    return slurm, ours


def sampling() -> Figures:
    """The CPU time of all that serves a step of 8 tasks, with and without profiling."""
    cluster, shares = Cluster(nodes=1), []
    try:
        cluster.up()
        for profile in ("none", "all"):
            srun = cluster.start("srun", "-n8", f"--profile={profile}", "--acctg-freq=1", "sleep", "600")
            service = psutil.Process(cluster.pid("n1"))
            eventually(lambda: sum(p.name() == "sleep" for p in service.children(recursive=True)) == 8)  # noqa: B023
            time.sleep(3)
            files = [Path(f"/proc/{process.pid}/schedstat") for process in service.children(recursive=True)]
            before = sum(int(path.read_text().split()[0]) for path in files)
            time.sleep(_SAMPLING_SECONDS)
            spent = sum(int(path.read_text().split()[0]) for path in files) - before
            shares.append(spent / 1e7 / _SAMPLING_SECONDS)
            srun.terminate()
            cluster.wait_empty()
    finally:
        cluster.close()
    return {"sampling": shares[1] - shares[0]}


def rows(scale: float) -> list[Row]:
    found = []
    for shape, (nodes, steps, samples) in SHAPES.items():
        size = f"{scaled(nodes, scale)} nodes x {steps} x 8 tasks x {samples:,} samples"
        found += [
            Row(f"{shape} merge", f"`sh5util` merge of {size}", "s", speedup=2),
            Row(f"{shape} sampled", "  as Batchyard's nodes write them", "s", speedup=2),
            Row(f"{shape} verified", "  verified, and the inputs removed", "s"),
            Row(f"{shape} Totals", "  Node:Totals", "s", speedup=4),
            Row(f"{shape} TimeSeries", "  Node:TimeSeries", "s", speedup=3),
            Row(f"{shape} parquet", "  Node:TimeSeries as Parquet", "s"),
            Row(f"{shape} items", "  -I -d RSS", "s"),
            Row(f"{shape} page", "  the job's page", "s"),
            Row(f"{shape} peak", "  peak memory of any of these", "MB", most=500),
        ]
    return [*found, Row("sampling", "Sampling 8 tasks and the node each second", "% of a CPU", most=1)]


def run(run: Run) -> None:
    if shapes := [shape for shape in SHAPES if shape in run.parts]:
        with slurm_rig() as rig:
            for shape in shapes:
                slurm, ours = compare(shape, run.scale, rig.prefix)
                run.section.record(table.SLURM, slurm)
                run.section.record(table.BATCHYARD, ours)
    if "sampling" in run.parts:
        run.section.record(table.BATCHYARD, sampling())
