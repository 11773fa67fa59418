"""The rollup and the reports, beside slurmdbd on the same history. Needs root."""

import argparse
import gzip
import os
import subprocess
import sys
import time
from collections import Counter
from datetime import datetime
from pathlib import Path
from statistics import median

from benchmarks.__main__ import Row, print_table
from benchmarks.sides import batchyard, scratch
from benchmarks.workloads import Figures, scaled
from tests.accounting.fixture import environment, read, totals
from tests.accounting.slurm_site import SlurmSite, slurm_site
from tests.harness import BATCHYARD

ZONE, START, END = "Europe/Berlin", "2025-10-01", "2025-10-31"
PERIOD = f"start={START} end={END}"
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


def run(command: list[object], env: dict[str, str] | None = None) -> tuple[float, float]:
    """Its seconds, and its peak megabytes."""
    began = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), env=env, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{command} failed with exit code {process.returncode}")
    return time.perf_counter() - began, usage.ru_maxrss / 1024


def rollup(url: str, *options: object, zone: str = ZONE) -> tuple[float, float]:
    return run([*BATCHYARD, "rollup", "--once", *options], environment(url, zone))


def reports(prefix: list[object]) -> Figures:
    """The median of five, or one run of a report that takes seconds."""
    figures = {}
    for name in REPORTS:
        line = f"{name} -S {START} -E {END}" if name.startswith("sacct") else f"{name} {PERIOD}"
        command = ["env", f"TZ={ZONE}", *prefix, *line.split()]
        first = run(command)[0]
        figures[name] = first if first > 5 else median(run(command)[0] for _ in range(5))
    return figures


def month(site: SlurmSite, jobs: int) -> tuple[Figures, Figures]:
    site.make_history("--jobs", jobs, "--days", 30, "--users", 200, "--start", START)
    seconds = run([*site.prefix, "sacctmgr", "-i", "rollup", START, END])[0]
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
        raise SystemExit(f"the totals differ: {found - expected} too much, {expected - found} too little")
    print(
        f"{path.name}: {found.total():,} CPU-seconds in {len(found)} accounts, as expected", file=sys.stderr
    )
    return {"dump": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.accounting", description=__doc__)
    parser.add_argument("workloads", nargs="*", help="month, year or both (default: both, unless --dump)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of jobs")
    parser.add_argument("--dump", type=Path, help="a `sacct -P` dump in Open XDMoD's field order, to import")
    options = parser.parse_args()
    workloads = set(options.workloads or ([] if options.dump else ["month", "year"]))
    if unknown := workloads - {"month", "year"}:
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    if workloads and os.geteuid():
        parser.error("Slurm needs root")
    few, many = scaled(100_000, options.scale), scaled(1_000_000, options.scale)
    slurm, ours = {}, dump(options.dump) if options.dump else {}
    if workloads:
        with slurm_site(ZONE) as site:
            slurm, more = month(site, few) if "month" in workloads else ({}, {})
            ours |= more | (year(site, many) if "year" in workloads else {})
    rows = [
        Row("rollup", f"Rollup of {few:,} jobs over 30 days", "s", speedup=10),
        Row("import", "  with their import from MariaDB", "s", speedup=4),
        *(Row(name, f"  {name}", "s", speedup=speedup) for name, speedup in REPORTS.items()),
        Row("year", f"Import and rollup of {many:,} jobs over a year", "s", most=60),
        Row("year_peak", "  peak memory", "MB", most=2000),
        Row("dump", "Import and rollup of the dump", "s"),
    ]
    print_table(rows, slurm, ours)


if __name__ == "__main__":
    main()
