"""Tables out of a profile, as sh5util prints them, a block at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from batchyard.hdf5.folder import ProfileError
from batchyard.hdf5.layout import NodeStep, Table
from batchyard.hdf5.objects import Rows
from batchyard.hdf5.old_layout import COLUMN_NAMES
from batchyard.hdf5.series import ELAPSED, TASKS
from batchyard.profiles.sources import Samples

Label = tuple[str, str, str]
LABELS = ("Step", "Node", "Series")
_BATCH_ROWS = 1 << 16
_BATCH_TOTALS = 1 << 12
_SERIES_ALIASES = {"task": "tasks", "gpu": "gpus", "lustre": "filesystem"}


@dataclass
class Selection:
    samples: Samples
    steps: Sequence[str]
    series: str = TASKS
    """As the user spelt it: any case, and `Task_3` for one task."""
    node: str | None = None

    def __post_init__(self) -> None:
        name, _, self._rank = self.series.lower().partition("_")
        self._series = _SERIES_ALIASES.get(name, name)

    def names_in(self, node_step: NodeStep) -> list[tuple[str, str]]:
        return [
            (series, name)
            for series in node_step.series()
            if series.lower() == self._series
            for name in node_step.table_names(series)
            if self._rank in ("", name)
        ]

    def tables(self, steps: Sequence[str] | None = None) -> Iterator[tuple[Label, Table]]:
        """Those with rows, all with the same columns."""
        columns = None
        for node_step in self.samples.node_steps(steps or self.steps, self.node):
            for series, name in self.names_in(node_step):
                table = node_step.table(series, name)
                if not len(table):
                    continue
                if columns is None:
                    columns = table.dtype
                    if any(columns[column].kind == "S" for column in columns.names or ()):
                        raise ValueError(f"{series} has a column of texts")
                if table.dtype != columns:
                    raise ValueError(f"the tables of {series} differ in their columns")
                yield (node_step.step, node_step.node, name), table

    def columns(self) -> np.dtype[np.void]:
        """Raises ProfileError if nothing is selected."""
        for _, table in self.tables():
            return table.dtype
        nodes = self.samples.node_steps(self.steps, self.node)
        present = sorted({series for node_step in nodes for series in node_step.series()})
        if not present and self.node:
            raise ProfileError(f"there are no samples from the node {self.node}")
        raise ProfileError(
            f"there are no samples of {self.series}; the series: {', '.join(present) or 'none'}"
        )

    def column(self, spelling: str) -> str:
        names = self.columns().names or ()
        aliases = {old.lower(): new.lower() for old, new in COLUMN_NAMES.items()}
        for name in names:
            if name.lower() == aliases.get(spelling.lower(), spelling.lower()):
                return name
        raise ProfileError(f"{self.series} has no item {spelling}; its items: {', '.join(names)}")


def _labelled(labels: Sequence[Label]) -> pl.DataFrame:
    """Slurm leaves the Series column out for a series of the whole node."""
    frame = pl.DataFrame(labels, LABELS, orient="row")
    return frame if labels[0][2].isdecimal() else frame.drop(LABELS[2])


def time_series(selection: Selection) -> Iterator[pl.DataFrame]:
    def frame(labels: list[Label], blocks: list[Rows]) -> pl.DataFrame:
        owners = np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
        values = {name: np.concatenate([b[name] for b in blocks]) for name in blocks[0].dtype.names or ()}
        return _labelled(labels)[owners].hstack(pl.DataFrame(values))

    labels, blocks, rows = [], [], 0
    for label, table in selection.tables():
        for block in table.blocks():
            labels.append(label)
            blocks.append(block)
            if (rows := rows + len(block)) >= _BATCH_ROWS:
                yield frame(labels, blocks)
                labels, blocks, rows = [], [], 0
    if blocks:
        yield frame(labels, blocks)


def totals(selection: Selection) -> Iterator[pl.DataFrame]:
    """The last ElapsedTime of each table and four figures of each other column."""
    dtype = selection.columns()
    names = [name for name in dtype.names or () if name != ELAPSED]
    kinds = {"u": np.uint64, "i": np.int64, "f": np.float64}
    groups = {kinds[kind]: [n for n in names if dtype[n].kind == kind] for kind in kinds}
    groups = {kind: members for kind, members in groups.items() if members}

    def frame(rows: list[tuple[Label, int, int, list[NDArray[Any]]]]) -> pl.DataFrame:
        labels, elapsed, counts, figures = zip(*rows, strict=True)
        by_name: dict[str, NDArray[Any]] = {}
        for members, stacked in zip(groups.values(), zip(*figures, strict=True), strict=True):
            by_name.update(zip(members, np.array(stacked).T, strict=True))
        columns: dict[str, NDArray[Any]] = {ELAPSED: np.array(elapsed)}
        for name in names:
            least, most, total = by_name[name]
            columns |= {f"Min_{name}": least, f"Max_{name}": most, f"Sum_{name}": total}
            columns[f"Avg_{name}"] = total / np.array(counts)
        return _labelled(labels).hstack(pl.DataFrame(columns))

    rows = []
    for label, table in selection.tables():
        figures: list[Any] = [None] * len(groups)
        for block in table.blocks():
            for index, (kind, members) in enumerate(groups.items()):
                figures[index] = _fold(np.array([block[name] for name in members], kind), figures[index])
        rows.append((label, block[ELAPSED][-1], len(table), figures))
        if len(rows) == _BATCH_TOTALS:
            yield frame(rows)
            rows = []
    if rows:
        yield frame(rows)


def _fold(columns: NDArray[Any], before: NDArray[Any] | None) -> NDArray[Any]:
    """The least, the most and the sum of each column."""
    least, most = columns.min(axis=1), columns.max(axis=1)
    if before is not None:
        least, most = np.minimum(least, before[0]), np.maximum(most, before[1])
        columns[:, 0] += before[2]
    # Floats are added in order, so that even their last digits are Slurm's.
    total = columns.cumsum(axis=1)[:, -1] if columns.dtype.kind == "f" else columns.sum(axis=1)
    return np.array([least, most, total])
