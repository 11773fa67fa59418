"""The one table that every group of benchmarks adds to."""

import os
import platform
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import median

Figures = dict[str, float]
SLURM, BATCHYARD = "slurm", "batchyard"
EMPTY_START = "empty start"
"""The key of the figure that `over_start` adds to."""


def scaled(count: int, scale: float) -> int:
    return max(1, round(count * scale))


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    unit: str
    speedup: float = 0
    most: float | None = None
    least: float = 0
    over_start: float = 0
    """Milliseconds that it may take beyond an empty start of Python."""

    def cells(self, slurm: Figures, batchyard: Figures) -> list[str]:
        theirs, ours = slurm.get(self.key), batchyard.get(self.key)
        ratio = theirs / ours if theirs and ours and self.unit in ("s", "ms") else None
        target, met = "", None
        if self.speedup:
            target, met = f"{self.speedup:g}x", ratio and ratio >= self.speedup
        elif self.over_start:
            target = f"Python + {self.over_start:g} ms"
            met = ours and ours <= batchyard[EMPTY_START] + self.over_start
        elif self.most is not None:
            target, met = f"at most {self._show(self.most)}", None if ours is None else ours <= self.most
        elif self.least:
            target, met = f"at least {self._show(self.least)}", None if ours is None else ours >= self.least
        verdict = "" if met is None else "met" if met else "MISSED"
        times = f"{ratio:.1f}x" if ratio else ""
        return [self.title, self._show(theirs), self._show(ours), times, target, verdict]

    def _show(self, value: float | None) -> str:
        if value is None:
            return ""
        return f"{value:{',.0f' if abs(value) >= 100 else '.3g'}} {self.unit}".strip()


class Section:
    """One group's rows. A figure that is recorded several times is shown as the median."""

    def __init__(self, table: "Table", name: str, rows: list[Row]) -> None:
        self._table = table
        self._name = name
        self._rows = rows
        self._samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        self.failures: list[str] = []

    def record(self, side: str, figures: Figures) -> None:
        for key, value in figures.items():
            print(f"{self._name}, {side}: {key} {value:.4g}", file=sys.stderr)
            self._samples[side][key].append(value)
        self._table.save()

    def lines(self) -> list[list[str]]:
        slurm, ours = (
            {key: median(values) for key, values in self._samples[side].items()}
            for side in (SLURM, BATCHYARD)
        )
        lines = [[f"**{self._name}**", *[""] * 5]]
        lines += [row.cells(slurm, ours) for row in self._rows if row.key in slurm or row.key in ours]
        return lines + [[failure, *[""] * 4, "FAILED"] for failure in self.failures]


class Table:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.sections: list[Section] = []

    def add(self, name: str, rows: list[Row]) -> Section:
        self.sections.append(Section(self, name, rows))
        return self.sections[-1]

    def save(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.write_text(f"{self}\n")

    def __str__(self) -> str:
        lines = [["Workload", "Slurm", "Batchyard", "Speed-up", "Target", "Result"]]
        lines += [line for section in self.sections for line in section.lines()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        cpus = len(os.sched_getaffinity(0))
        machine = f"{cpus} CPUs ({platform.machine()}), Python {platform.python_version()}"
        return "\n".join(
            [machine, "", *(f"| {' | '.join(map(str.ljust, cells, widths))} |" for cells in lines)]
        )
