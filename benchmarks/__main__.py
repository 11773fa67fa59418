"""Runs the same workloads on Slurm and on Batchyard, one cluster at a time, and prints one table."""

import argparse
import os
import sys
import time
from importlib import import_module
from pathlib import Path

from benchmarks.run import Run
from benchmarks.table import BATCHYARD, SLURM, Table

GROUPS = {
    "jobs": "memory first array loop steps wide output api",
    "commands": "small large",
    "scheduler": "flat tree",
    "load": "reconnect floods batches real",
    "accounting": "month year dump",
    "profiles": "short broad long sampling",
    "kubernetes": "cluster batchjobs idle",
    "ansible": "site",
}
"""Each is a module with `rows(scale)` and `run(run)`, and has these parts."""
SLOW = {"tree", "batches", "year", "long", "idle", "site"}
"""Parts that a run with no names leaves out."""
_WITH_SLURM = {"jobs", "commands", "accounting", "profiles"}


def _parser() -> argparse.ArgumentParser:
    names = "; ".join(f"{group} ({parts})" for group, parts in GROUPS.items())
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        help=f"groups or parts of them: {names}; or all (default: all but {', '.join(sorted(SLOW))})",
    )
    parser.add_argument("--side", choices=(SLURM, BATCHYARD), help="only this one, for jobs and commands")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each workload's size")
    parser.add_argument("--repeat", type=int, default=1, help="report the median of this many runs")
    parser.add_argument("--dump", type=Path, help="for `dump`: `sacct -P` in Open XDMoD's field order")
    parser.add_argument(
        "--output", type=Path, default=Path(".cache/bench.md"), help="gets the table as it grows"
    )
    return parser


def _chosen(group: str, names: set[str], dump: Path | None) -> list[str]:
    parts = [part for part in GROUPS[group].split() if dump or part != "dump"]
    if not names:
        return [part for part in parts if part not in SLOW]
    return [part for part in parts if names & {"all", group, part}]


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    names = set(options.names)
    if unknown := names - {"all", *GROUPS, *" ".join(GROUPS.values()).split()}:
        parser.error(f"no such group or part: {', '.join(sorted(unknown))}")
    if "dump" in names and not options.dump:
        parser.error("dump needs --dump FILE")
    chosen = {group: parts for group in GROUPS if (parts := _chosen(group, names, options.dump))}
    if os.geteuid() and options.side != BATCHYARD and names != {"dump"} and _WITH_SLURM & set(chosen):
        parser.error("Slurm needs root; without it, use `--side batchyard jobs commands`")

    table, sides = Table(options.output), [options.side] if options.side else [SLURM, BATCHYARD]
    for group, parts in chosen.items():
        module, began = import_module(f"benchmarks.{group}"), time.monotonic()
        run = Run(table.add(group, module.rows(options.scale)), parts, sides, options.scale, options.dump)
        for _ in range(options.repeat):
            with run.attempt(group):
                module.run(run)
        table.save()
        print(f"{group} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    print(f"\n{table}")
    sys.exit(any(section.failures for section in table.sections))


if __name__ == "__main__":
    main()
