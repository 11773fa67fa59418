"""The rollup and the reports, beside slurmdbd on the same history. Needs root."""

import gzip
import os
import subprocess
import sys
import time
from collections import Counter
from datetime import datetime
from pathlib import Path
from statistics import median

from benchmarks import table
from benchmarks.run import Run
from benchmarks.sides import WorkloadError, batchyard, scratch
from benchmarks.table import Figures, Row, scaled
from tests.accounting.fixture import environment, read, totals
from tests.accounting.slurm_site import SlurmSite, slurm_site
from tests.harness import BATCHYARD

ZONE, START, END = "Europe/Berlin", "2025-10-01", "2025-10-31"
PERIOD = f"start={START} end={END}"
_MONTH_JOBS, _YEAR_JOBS = 100_000, 1_000_000
REPORTS = {
    "sreport job sizesbyaccount": 10,
    "sreport cluster utilization": 2,
    "sreport cluster AccountUtilizationByUser": 2,
    "sreport cluster UserUtilizationByAccount": 2,
    "sreport cluster UserUtilizationByWCKey": 2,
    "sreport user top": 2,
    "sacct -a -X": 2,
    "sacct -a": 2,
}
"""With the speed-up that each should have."""


def timed(command: list[object], env: dict[str, str] | None = None) -> tuple[float, float]:
    """Its seconds, and its peak megabytes."""
    began = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), env=env, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise WorkloadError(f"{command} failed with exit code {process.returncode}")
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def rollup(url: str, *options: object, zone: str = ZONE) -> tuple[float, float]:
    return timed([*BATCHYARD, "rollup", "--once", *options], environment(url, zone))


def reports(prefix: list[object]) -> Figures:
    """The median of three, or one run of a report that takes seconds."""
    figures = {}
    for name in REPORTS:
        line = f"{name} -S {START} -E {END}" if name.startswith("sacct") else f"{name} {PERIOD}"
        command = ["env", f"TZ={ZONE}", *prefix, *line.split()]
        first = timed(command)[0]
        figures[name] = first if first > 5 else median(timed(command)[0] for _ in range(3))
    return figures


def month(site: SlurmSite, jobs: int) -> tuple[Figures, Figures]:
    site.make_history("--jobs", jobs, "--days", 30, "--users", 200, "--start", START)
    seconds = timed([*site.prefix, "sacctmgr", "-i", "rollup", START, END])[0]
    slurm = {"rollup": seconds, "import": seconds} | reports(site.prefix)
    with batchyard() as side:
        url = f"sqlite:///{side.folder}/store/batchyard.db"
        ours = {"import": rollup(url, "--from-slurm", site.url, "--until", END)[0]}
        ours["rollup"] = rollup(url, "--since", START, "--until", END)[0]
        return slurm, ours | reports(list(side.prefix))


def year(site: SlurmSite, jobs: int) -> Figures:
    site.make_history("--jobs", jobs, "--days", 365, "--users", 200, "--start", "2025-01-01")
    with scratch() as folder:
        seconds, peak = rollup(
            f"sqlite:///{folder}/usage.db", "--from-slurm", site.url, "--until", "2026-01-01"
        )
    return {"year": seconds, "year_peak": peak}


def dump(path: Path) -> Figures:
    """A dump in Open XDMoD's field order. Its CPU-seconds by account must equal a sum made here."""
    expected: Counter[str] = Counter()
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as lines:
        for cells in (line.split("|") for line in lines):
            if cells[24] != "None assigned":
                length = datetime.fromisoformat(cells[13]) - datetime.fromisoformat(cells[12])
                expected[cells[5]] += int(cells[18]) * int(length.total_seconds())
    with scratch() as folder:
        url = f"sqlite:///{folder}/usage.db"
        seconds = rollup(url, "--from-sacct", path, zone="UTC")[0]
        found: Counter[str] = Counter()
        for cluster in read(url, lambda book: book.clusters):
            for (whose, tres), amount in totals(url, cluster).items():
                if whose[0] == "associations" and tres == "cpu":
                    found[whose[1]] += amount
    if found != expected:
        raise WorkloadError(f"the totals differ: {found - expected} too much, {expected - found} too little")
    print(
        f"{path.name}: {found.total():,} CPU-seconds in {len(found)} accounts, as expected", file=sys.stderr
    )
    return {"dump": seconds}


def rows(scale: float) -> list[Row]:
    return [
        Row("rollup", f"Rollup of {scaled(_MONTH_JOBS, scale):,} jobs over 30 days", "s", speedup=10),
        Row("import", "  with their import from MariaDB", "s", speedup=4),
        *(Row(name, f"  `{name}`", "s", speedup=speedup) for name, speedup in REPORTS.items()),
        Row("year", f"Import and rollup of {scaled(_YEAR_JOBS, scale):,} jobs over a year", "s", most=60),
        Row("year_peak", "  peak memory", "MB", most=2000),
        Row("dump", "Import and rollup of the dump", "s"),
    ]


def run(run: Run) -> None:
    if run.dump and "dump" in run.parts:
        run.section.record(table.BATCHYARD, dump(run.dump))
    if run.parts == ["dump"]:
        return
    with slurm_site(ZONE) as site:
        if "month" in run.parts:
            slurm, ours = month(site, scaled(_MONTH_JOBS, run.scale))
            run.section.record(table.SLURM, slurm)
            run.section.record(table.BATCHYARD, ours)
        if "year" in run.parts:
            run.section.record(table.BATCHYARD, year(site, scaled(_YEAR_JOBS, run.scale)))
