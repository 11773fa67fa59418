"""One column of all of a step's tables, lined up by row: sh5util's item extraction."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from batchyard.hdf5.series import ELAPSED
from batchyard.profiles.extract import Selection

_BLOCK_CELLS = 1 << 22


@dataclass
class Peak:
    total: float = 0
    elapsed: int = 0
    mean: float = 0.0


class Items:
    """A node has as many columns as it has tables in any one step. A table that has ended leaves a gap."""

    def __init__(self, selection: Selection, column: str) -> None:
        self._selection = selection
        self._column = column
        kind = selection.columns()[column].kind
        self._type = np.dtype(f"{kind}8")
        self._tables: dict[str, list[tuple[tuple[str, int], str, int]]] = {}
        seen: Counter[tuple[str, str]] = Counter()
        for (step, node, name), table in selection.tables():
            self._tables.setdefault(step, []).append(((node, seen[step, node]), f"{name} {node}", len(table)))
            seen[step, node] += 1
        self._slots = sorted({slot for tables in self._tables.values() for slot, _, _ in tables})
        self.peaks = {step: Peak(self._type.type(0).item()) for step in selection.steps}
        figures = (
            "Step",
            "ElaspedTime",
            "MinNode",
            "MinValue",
            "MaxNode",
            "MaxValue",
            "Sum",
            "Avg",
            "NumNodes",
        )
        self.header = [*figures, *(node for node, _ in self._slots)]
        """As Slurm spells it, with a node's name repeated for each of its tasks."""

    def frames(self) -> Iterator[pl.DataFrame]:
        height = max(1, _BLOCK_CELLS // len(self._slots))
        for step, tables in self._tables.items():
            longest = max(length for _, _, length in tables)
            for start in range(0, longest, height):
                yield self._frame(step, start, min(start + height, longest))

    def _frame(self, step: str, start: int, stop: int) -> pl.DataFrame:
        slots, labels, lengths = zip(*self._tables[step], strict=True)
        values = np.zeros((len(slots), stop - start), self._type)
        elapsed = np.zeros(stop - start, np.uint64)
        timed = 0
        for index, (_, table) in zip(range(len(slots)), self._selection.tables([step]), strict=False):
            rows = table.read(start, stop)
            values[index, : len(rows)] = rows[self._column]
            elapsed[timed : len(rows)] = rows[ELAPSED][timed:]
            timed = max(timed, len(rows))
        present = np.arange(start, stop) < np.array(lengths)[:, None]
        count, total, rows_at = present.sum(axis=0), values.sum(axis=0), np.arange(stop - start)
        least = np.where(present, values, values.max() + 1).argmin(axis=0)
        most = np.where(present, values, values.min()).argmax(axis=0)
        most = np.where(present[most, rows_at], most, present.argmax(axis=0))
        if total[top := total.argmax()] > self.peaks[step].total:
            self.peaks[step] = Peak(total[top].item(), int(elapsed[top]), total[top] / count[top])
        names = pl.Series(labels)
        figures: tuple[Any, ...] = (
            *(pl.repeat(step, len(total), eager=True), elapsed),
            *(names[least], values[least, rows_at], names[most], values[most, rows_at]),
            *(total, total / count, count),
        )
        columns = [pl.Series(name, figure) for name, figure in zip(self.header, figures, strict=False)]
        held = {slot: values[i, : max(0, lengths[i] - start)] for i, slot in enumerate(slots)}
        for node, ordinal in self._slots:
            column = pl.Series(f"{node}/{ordinal}", held.get((node, ordinal), values[0, :0]))
            gap = len(total) - len(column)
            columns.append(column.extend_constant(None, gap) if gap else column)
        return pl.DataFrame(columns)
