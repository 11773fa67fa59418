"""The job's page. Its charts are drawn on canvases by page.js, from one byte for each value.

Plotly's library alone would take nearly all of the 5 MB that the page may have.
"""

import base64
import re
import time
from collections.abc import Iterator, Sequence
from importlib.resources import files
from typing import Any

import numpy as np

from batchyard.model import hostlist
from batchyard.model.units import counted
from batchyard.pages.frame import Panel, Tile, render
from batchyard.pages.tables import Table
from batchyard.profiles.digest import METRICS, SHOWN_STRAGGLERS, Digest, Line
from batchyard.profiles.verdict import Verdict, mebibytes, period

_LEVELS = 254
_GAP = 255
_GRID_BYTES = 1_500_000
_ROW_BYTES = 8
_MOST_ROWS = 50
_CHARTS = {
    "CPUs busy": ("cpu",),
    "Memory": ("memory",),
    "Read and written by tasks": ("read", "write"),
    "GPUs busy": ("gpu",),
    "GPU memory": ("gpu_memory",),
    "Network of the job's nodes": ("in", "out"),
    "File systems of the job's nodes": ("disk_read", "disk_write"),
    "Power of the job's nodes": ("power",),
}


def _natural(text: str) -> list[tuple[int, str]]:
    return [(len(part) * part.isdigit(), part) for part in re.split(r"([0-9]+)", text)]


def _packed(lines: Sequence[Line]) -> dict[str, Any]:
    """Each line on a scale of its own."""
    values = np.array(lines)
    tops = np.nan_to_num(values).max(axis=1)
    levels = np.where(np.isnan(values), _GAP, (values / np.where(tops, tops, 1)[:, None] * _LEVELS).round())
    data = base64.b64encode(levels.astype(np.uint8).tobytes()).decode()
    return {"tops": [float(f"{top:.4g}") for top in tops], "levels": data}


def _grid(rows: dict[str, dict[str, Line]], marked: Sequence[str], bins: int, total: int) -> dict[str, Any]:
    """Where all will not fit: the marked rows, and the rest at even intervals."""
    metrics = [key for key in METRICS if any(key in lines for lines in rows.values())]
    room = _GRID_BYTES // (len(metrics) * (bins + _ROW_BYTES) + max(map(len, rows)))
    names, flagged = list(rows), [name for name in marked if name in rows]
    if len(names) > room:
        kept = set(flagged)
        kept |= set(names[:: -(-len(names) // (room - len(kept)))])
        names = [name for name in names if name in kept]
    nothing, places = np.full(bins, np.nan, np.float32), {name: row for row, name in enumerate(names)}
    return {
        "names": names,
        "total": total,
        "marked": [places[name] for name in dict.fromkeys(flagged)],
        "metrics": {key: _packed([rows[name].get(key, nothing) for name in names]) for key in metrics},
    }


def _data(verdict: Verdict, digest: Digest) -> dict[str, Any]:
    facts, nodes = verdict.facts, dict[str, dict[str, Line]]()
    for key, lines in digest.nodes.items():
        for node, line in lines.items():
            nodes.setdefault(node, {})[key] = line
    order = {step: place for place, step in enumerate(verdict.steps)}
    names = {
        task: f"step {task.step} · task {task.rank} · {task.node}"
        for task in sorted(digest.tasks, key=lambda task: (order[task.step], _natural(task.rank)))
    }
    odd = [straggler.task for straggler in verdict.stragglers[:SHOWN_STRAGGLERS]]
    nodes = {node: nodes[node] for node in sorted(nodes, key=_natural)}
    grids = {"nodes": _grid(nodes, [task.node for task in odd], digest.bins, len(nodes))}
    if names:
        tasks = {name: digest.tasks[task] for task, name in names.items()}
        grids["tasks"] = _grid(
            tasks, [names.get(task, "") for task in odd], digest.bins, len(digest.use.tasks)
        )
    return {
        "seconds": digest.seconds,
        "bins": digest.bins,
        "metrics": {key: {"title": METRICS[key].title, "unit": METRICS[key].unit} for key in digest.nodes},
        "totals": {
            key: [float(f"{value:.5g}") for value in np.nansum(list(lines.values()), axis=0, dtype=float)]
            for key, lines in digest.nodes.items()
        },
        "requested": {"cpu": verdict.cpus} | ({"memory": facts.memory, "gpu": facts.gpus} if facts else {}),
        "grids": grids,
    }


def _tiles(verdict: Verdict) -> Iterator[Tile]:
    facts, tasks = verdict.facts, verdict.use.tasks
    limit = facts.time_limit if facts else 0
    yield Tile("Run time", period(verdict.seconds), f"of {period(limit)} allowed" if limit else "")
    busy = verdict.cpu_seconds / max(verdict.seconds, 1)
    yield Tile(
        "CPU efficiency", f"{verdict.cpu_share:.0%}", f"{busy:,.1f} of {counted(verdict.cpus, 'CPU')} busy"
    )
    asked = (
        f"{verdict.memory / facts.memory:.0%} of {mebibytes(facts.memory)}" if facts and facts.memory else ""
    )
    yield Tile("Peak memory", mebibytes(verdict.memory), asked)
    if verdict.gpu_share is not None:
        yield Tile(
            "GPU efficiency", f"{verdict.gpu_share:.0%}", f"of {counted(facts.gpus, 'GPU')}" if facts else ""
        )
    if tasks:
        read, written = sum(task.read for task in tasks), sum(task.written for task in tasks)
        yield Tile("I/O", mebibytes(read + written), f"{mebibytes(written)} of it written")
        yield Tile("Stragglers", f"{len(verdict.stragglers):,}", f"of {counted(len(tasks), 'task')}")


def _panels(verdict: Verdict, digest: Digest | None, problems: Sequence[str]) -> Iterator[Panel]:
    findings = verdict.findings()[:_MOST_ROWS]
    yield Panel("What stands out", "" if findings else "Nothing.", wide=False, points=findings)
    advice = [(f"#SBATCH {option}", f"{why[0].upper()}{why[1:]}.") for option, why in verdict.advice()]
    note = "For the same work." if advice else "This run does not tell, since it has not completed."
    yield Panel("What to request next time", note, wide=False, points=advice)
    if problems:
        yield Panel(
            "Files that could not be read", table=Table(("Problem",), [(p,) for p in problems[:_MOST_ROWS]])
        )
    if not digest or not digest.nodes:
        yield Panel("No samples", "For time series and stragglers, submit the job with --profile=task.")
        return
    charts = [(title, keys) for title, keys in _CHARTS.items() if keys[0] in digest.nodes]
    for index, (title, keys) in enumerate(charts):
        if index == 2:
            yield from _details(verdict, digest)
        yield Panel(
            title, wide=index == len(charts) - 1 and index % 2 == 0, drawing=f"total {' '.join(keys)}"
        )
    if len(charts) <= 2:
        yield from _details(verdict, digest)
    if verdict.steps:
        yield Panel("Steps", table=_steps(verdict))


def _details(verdict: Verdict, digest: Digest) -> Iterator[Panel]:
    hint = "Choose a row to see it beside the median. Red marks show the worst stragglers."
    if digest.tasks:
        yield Panel("Tasks", hint, drawing="grid tasks")
    if verdict.stragglers:
        rows = [(s.task.step, s.task.rank, s.task.node, s.why) for s in verdict.stragglers[:SHOWN_STRAGGLERS]]
        note = f"The worst {len(rows)} of {len(verdict.stragglers):,}." * (
            len(verdict.stragglers) > len(rows)
        )
        yield Panel("Stragglers", note, table=Table(("Step", "Task", "Node", "Why"), rows))
    yield Panel("Nodes", hint, drawing="grid nodes")


def _steps(verdict: Verdict) -> Table:
    header = (
        "Step",
        "Nodes",
        "Tasks",
        "Began after",
        "Ran for",
        "CPUs busy",
        "Largest task",
        "Read",
        "Written",
    )
    rows = [
        (
            step,
            len({task.node for task in tasks}),
            len(tasks),
            period(min(task.began for task in tasks)),
            period(seconds := max(task.seconds for task in tasks)),
            f"{sum(t.cpu_seconds for t in tasks) / max(seconds, 1):,.1f} of {sum(t.cpus for t in tasks):,}",
            mebibytes(max(task.peak_memory for task in tasks)),
            mebibytes(sum(task.read for task in tasks)),
            mebibytes(sum(task.written for task in tasks)),
        )
        for step, tasks in list(verdict.steps.items())[: 20 * _MOST_ROWS]
    ]
    return Table(header, rows)


def job_page(verdict: Verdict, digest: Digest | None, title: str, problems: Sequence[str] = ()) -> str:
    facts = verdict.facts
    started = facts.started if facts else digest.started if digest else 0
    about = [f"{counted(verdict.nodes, 'node')}"]
    if facts:
        title = f"Job {facts.label}: {facts.name}"
        nodes = hostlist.compress(facts.nodes)
        about = [facts.state, f"{facts.user} on {facts.cluster}", nodes if 0 < len(nodes) < 40 else about[0]]
    if started:
        about.append(time.strftime("started %Y-%m-%d %H:%M %Z", time.localtime(started)))
    drawn = digest and digest.nodes
    return render(
        title,
        " · ".join(about),
        list(_tiles(verdict)),
        list(_panels(verdict, digest, problems)),
        script=files(__package__).joinpath("page.js").read_text("utf-8") if drawn else "",
        data=_data(verdict, digest) if digest and drawn else None,
    )
