"""Boils a job's samples down to what a page can show, in one pass and whatever their number."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from batchyard.hdf5.folder import is_step
from batchyard.hdf5.layout import NodeStep, Table
from batchyard.hdf5.series import ELAPSED, EPOCH, GPUS, TASKS
from batchyard.profiles.sources import Samples
from batchyard.profiles.use import TaskUse, Use
from batchyard.profiles.verdict import stragglers

Line = NDArray[np.float32]
"""A value for each bin of time, and NaN where nothing ran."""
SHOWN_STRAGGLERS = 50
_MOST_BINS = 240
_FEWEST_BINS = 24
_NODE_CELLS = 120_000
_MOST_TASK_LINES = 4000


@dataclass(frozen=True)
class Metric:
    series: str
    column: str
    title: str
    unit: str
    flow: bool = True
    """Its column holds what happened since the last sample, not a level."""
    scale: float = 1


METRICS = {
    "cpu": Metric(TASKS, "CPUTime", "CPU", "CPUs"),
    "memory": Metric(TASKS, "RSS", "Memory", "MiB", flow=False, scale=1 / 1024),
    "read": Metric(TASKS, "ReadMB", "Read", "MiB/s"),
    "write": Metric(TASKS, "WriteMB", "Written", "MiB/s"),
    "gpu": Metric(GPUS, "GPUUtilization", "GPU", "GPUs", flow=False, scale=1 / 100),
    "gpu_memory": Metric(GPUS, "GPUMemMB", "GPU memory", "MiB", flow=False),
    "in": Metric("Network", "InMB", "Network in", "MiB/s"),
    "out": Metric("Network", "OutMB", "Network out", "MiB/s"),
    "disk_read": Metric("Filesystem", "ReadMB", "File system read", "MiB/s"),
    "disk_write": Metric("Filesystem", "WriteMB", "File system written", "MiB/s"),
    "power": Metric("Energy", "Power", "Power", "W", flow=False),
}


@dataclass
class Digest:
    started: int
    seconds: int
    bins: int
    use: Use = field(default_factory=Use)
    nodes: dict[str, dict[str, Line]] = field(default_factory=dict)
    """By metric and node."""
    tasks: dict[TaskUse, dict[str, Line]] = field(default_factory=dict)
    """Where there are very many, only for some and for the worst stragglers."""


def _tables(node_step: NodeStep) -> list[tuple[str, str]]:
    known = {metric.series for metric in METRICS.values()}
    return [(s, name) for s in node_step.series() if s in known for name in node_step.table_names(s)]


def _span(table: Table) -> tuple[int, int]:
    first, last = table.read(0, 1)[0], table.read(len(table) - 1, len(table))[0]
    return int(first[EPOCH]) - int(first[ELAPSED]), int(last[EPOCH])


class _Binned:
    """One table."""

    def __init__(self, series: str, table: Table, digest: Digest) -> None:
        names = table.dtype.names or ()
        metrics = {key: m for key, m in METRICS.items() if m.series == series and m.column in names}
        edges = np.linspace(0, digest.seconds, digest.bins + 1)
        middles, width = (edges[1:] + edges[:-1]) / 2, edges[1]
        self.lines = {key: np.zeros(digest.bins, np.float32) for key in metrics}
        self.totals, self.peaks = dict.fromkeys(metrics, 0.0), dict.fromkeys(metrics, 0.0)
        """A level's total is its integral over time."""
        self.faults, began, before = 0, None, 0.0
        for block in table.blocks():
            times = block[EPOCH].astype(float) - digest.started
            if began is None:
                began = before = times[0] - float(block[ELAPSED][0])
            times = np.maximum.accumulate(np.concatenate([[before], times]))
            # Times are whole seconds, and a task's last row often has that of the one before.
            times[1:][(times[1:] == times[:-1]) & (times[1:] == times[-1])] += 0.5
            covered = (middles > before) & (edges[:-1] < times[-1])
            holders = np.searchsorted(times[1:], middles[covered]).clip(max=len(block) - 1)
            for key, metric in metrics.items():
                values = np.nan_to_num(block[metric.column] * metric.scale, posinf=0).clip(0)
                self.peaks[key] = max(self.peaks[key], values.max())
                self.totals[key] += values.sum() if metric.flow else values @ np.diff(times)
                if metric.flow:
                    self.lines[key] += np.diff(np.interp(edges, times, np.append(0, values.cumsum()))) / width
                else:
                    self.lines[key][covered] = values[holders]
            before = times[-1]
            if "Pages" in names:
                self.faults = max(self.faults, int(block["Pages"].max()))
        self.began, self.seconds = began or 0.0, before - (began or 0.0)
        for line in self.lines.values():
            line[(edges[1:] <= self.began) | (edges[:-1] >= before)] = np.nan


def _combine(lines: dict[str, Line], node: str, line: Line, *, add: bool) -> None:
    known = lines.get(node)
    if known is None:
        lines[node] = line.copy()
    else:
        lines[node] = np.fmax(np.fmax(known, line), known + line) if add else np.fmax(known, line)


def digest_of(samples: Samples) -> Digest | None:
    """Of the job's last attempt."""
    attempts = {step: int(n) if (n := step.partition(".")[2]).isdecimal() else 0 for step in samples.steps()}
    last = max(attempts.values(), default=0)
    steps = [step for step, attempt in attempts.items() if attempt == last]
    spans, nodes, tasks = [], set(), 0
    for node_step in samples.node_steps(steps):
        nodes.add(node_step.node)
        for series, name in _tables(node_step):
            if len(table := node_step.table(series, name)):
                spans.append(_span(table))
                tasks += series == TASKS
    if not spans:
        return None
    started = min(start for start, _ in spans)
    seconds = max(1, max(end for _, end in spans) - started)
    bins = min(seconds, _MOST_BINS, max(_FEWEST_BINS, _NODE_CELLS // len(nodes)))
    digest = Digest(started, seconds, bins, Use(seconds))
    stride = -(-tasks // _MOST_TASK_LINES)
    for node_step in samples.node_steps(steps):
        _take(digest, node_step, stride)
    use = digest.use
    for node, line in digest.nodes.get("memory", {}).items():
        use.node_memory[node] = max(use.node_memory[node], float(np.nan_to_num(line).max()))
    for task in (straggler.task for straggler in stragglers(use)[:SHOWN_STRAGGLERS]):
        if task not in digest.tasks:
            for node_step in samples.node_steps([s for s in steps if is_step(s, task.step)], task.node):
                digest.tasks[task] = _Binned(TASKS, node_step.table(TASKS, task.rank), digest).lines
    return digest


def _take(digest: Digest, node_step: NodeStep, stride: int) -> None:
    use, node, memory = digest.use, node_step.node, 0.0
    step, cpus = node_step.step.partition(".")[0], node_step.cpus_per_task()
    own: dict[str, dict[str, Line]] = {}
    for series, name in _tables(node_step):
        if not len(table := node_step.table(series, name)):
            continue
        binned = _Binned(series, table, digest)
        totals = binned.totals
        for key, line in binned.lines.items():
            _combine(own.setdefault(key, {}), node, line, add=True)
        if series == GPUS:
            use.gpu_seconds[node, name, step] = float(totals.get("gpu", 0))
        elif series == TASKS:
            figures = (totals.get(key, 0) for key in ("cpu", "read", "write"))
            peak = float(binned.peaks.get("memory", 0))
            times = float(binned.began), float(binned.seconds)
            cpu, read, written = map(float, figures)
            task = TaskUse(step, node, name, cpus, *times, cpu, peak, read, written, binned.faults)
            if len(use.tasks) % stride == 0:
                digest.tasks[task] = binned.lines
            use.tasks.append(task)
            memory += peak
    use.node_memory[node] = max(use.node_memory.get(node, 0), memory)
    for key, lines in own.items():
        # Steps that run together each sample the same node and the same GPUs.
        _combine(digest.nodes.setdefault(key, {}), node, lines[node], add=METRICS[key].series == TASKS)
