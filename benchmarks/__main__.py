"""Runs the same workloads on Slurm and on Batchyard, one cluster at a time, and prints one table."""

import argparse
import os
import platform
import sys
from collections import defaultdict
from dataclasses import dataclass
from statistics import median

from benchmarks.sides import SIDES, scratch
from benchmarks.workloads import WORKLOADS, Figures, scaled


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    unit: str
    speedup: float = 0
    most: float = 0
    least: float = 0

    def cells(self, slurm: float | None, ours: float | None) -> list[str]:
        ratio = slurm / ours if slurm and ours and self.unit in ("s", "ms") else None
        target, met = "", None
        if self.speedup:
            target, met = f"{self.speedup:g}x", None if ratio is None else ratio >= self.speedup
        elif self.most:
            target, met = f"at most {self.most:g} {self.unit}", None if ours is None else ours <= self.most
        elif self.least:
            target, met = f"at least {self.least:,} {self.unit}", None if ours is None else ours >= self.least
        verdict = {True: "met", False: "MISSED", None: ""}[met]
        return [
            self.title,
            self._show(slurm),
            self._show(ours),
            f"{ratio:.1f}x" if ratio else "",
            target,
            verdict,
        ]

    def _show(self, value: float | None) -> str:
        if value is None:
            return ""
        return f"{value:,.0f} {self.unit}" if abs(value) >= 100 else f"{value:.3g} {self.unit}"


def rows(scale: float) -> list[Row]:
    return [
        Row("array", f"{scaled(2000, scale):,}-task array, submit to empty queue", "s", speedup=5),
        Row("first", "sbatch to first instruction, idle cluster", "ms", speedup=10),
        Row("loop", f"{scaled(500, scale):,} sbatch calls in a loop, to empty queue", "s", speedup=1.5),
        Row("command", "squeue on an empty queue", "ms"),
        Row("overhead", "  less `python -c pass`", "ms", most=4),
        Row("bare_overhead", "  less `python -I -S -c pass`", "ms"),
        Row("api", f"{scaled(20_000, scale):,} submissions through the Python API", "jobs/s", least=5000),
        Row("idle", "Memory of an idle node's service", "MB", most=60),
        Row("job", "Private memory that a running job adds", "MB", most=5),
        Row("steps", f"{scaled(100, scale):,} one-task steps in an allocation", "s", speedup=2),
        Row("wide", "srun -N4 -n32", "ms", speedup=3),
        Row("output", f"{scale:g} GB of task output", "s", speedup=1),
        Row("peak", "  peak memory that it adds", "MB"),
    ]


def measure(side_name: str, workloads: list[str], scale: float, repeat: int) -> Figures:
    samples = defaultdict(list)
    with SIDES[side_name]() as side:
        for name in workloads * repeat:
            with scratch() as work:
                figures = WORKLOADS[name](side, work, scale)
            for key, value in figures.items():
                print(f"{side_name}: {key} {value:.4g}", file=sys.stderr)
                samples[key].append(value)
    return {key: median(values) for key, values in samples.items()}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--side", choices=SIDES, help="only this one; Slurm needs root")
    parser.add_argument("--scale", type=float, default=1, help="multiplies each workload's size")
    parser.add_argument("--repeat", type=int, default=1, help="report the median of this many runs")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")
    if os.geteuid() and options.side != "batchyard":
        parser.error("Slurm needs root; without it, use --side batchyard")

    workloads = [name for name in WORKLOADS if name in (options.workloads or WORKLOADS)]
    slurm, ours = (
        measure(side, workloads, options.scale, options.repeat) if options.side in (side, None) else {}
        for side in SIDES
    )
    print_table(rows(options.scale), slurm, ours)


def print_table(wanted: list[Row], slurm: Figures, ours: Figures) -> None:
    table = [["Workload", "Slurm", "Batchyard", "Speed-up", "Target", "Result"]]
    table += [r.cells(slurm.get(r.key), ours.get(r.key)) for r in wanted if r.key in slurm | ours]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    cpus = len(os.sched_getaffinity(0))
    print(f"\n{cpus} CPUs ({platform.machine()}), Python {platform.python_version()}\n")
    for cells in table:
        print("|", " | ".join(map(str.ljust, cells, widths)), "|")


if __name__ == "__main__":
    main()
