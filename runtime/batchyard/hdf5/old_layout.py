"""The layout before Slurm 15.08. A node's file has a group for each sample, and a merge makes tables."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from batchyard.hdf5 import objects
from batchyard.hdf5.layout import CPUS_PER_TASK, NODE_NAME, START_TIME, TASK_COUNT, NodeStep, Table
from batchyard.hdf5.objects import Dataset, Group, GrowingTable, Rows, attribute, child, names, subgroup
from batchyard.hdf5.series import ELAPSED, EPOCH, TASKS

NODE_PREFIX = "Node_"
STEP_PREFIX = "Step_"
COLUMN_NAMES = {
    "CPU_Frequency": "CPUFrequency", "CPU_Time": "CPUTime", "CPU_Utilization": "CPUUtilization",
    "VM_Size": "VMSize", "Read_Megabytes": "ReadMB", "Write_Megabytes": "WriteMB",
    "Megabytes_Read": "ReadMB", "Megabytes_Write": "WriteMB", "Packets_In": "PacketsIn",
    "Packets_Out": "PacketsOut", "Megabytes_In": "InMB", "Megabytes_Out": "OutMB",
}  # fmt: skip
_TIME_SERIES = "Time Series"
_TASK_PREFIX = "Task_"
_DATA_TYPE = "Data Type"
_SERIES_NAMES = {"Lustre": "Filesystem"}
_EARLIEST_EPOCH = 10**9


@dataclass
class OldNodeStep(NodeStep):
    merged_tasks: Group = None
    """The step's list of tasks, in a merged file."""

    old = True

    @staticmethod
    def steps(root: Group) -> dict[str, Group]:
        return {n.removeprefix(STEP_PREFIX): child(root, n) for n in names(root) if n.startswith(STEP_PREFIX)}

    @staticmethod
    def step_group(root: Group, step: str) -> Group:
        return subgroup(root, STEP_PREFIX + step)

    @classmethod
    def merged(cls, step: str, step_group: Group, node: str) -> "OldNodeStep":
        return cls(step, node, child(step_group, "Nodes", node), child(step_group, TASKS) or step_group)

    def _stored(self) -> dict[tuple[str, str], str]:
        """Each series' name in the file, by today's series and table."""
        stored = {}
        for name in names(child(self.group, _TIME_SERIES)):
            today = _SERIES_NAMES.get(name, name)
            rank = name.removeprefix(_TASK_PREFIX)
            stored[(today, today) if rank == name else (TASKS, rank)] = name
        return stored

    def series(self) -> list[str]:
        return sorted({series for series, _ in self._stored()})

    def table_names(self, series: str) -> list[str]:
        return [name for found, name in self._stored() if found == series]

    def table(self, series: str, name: str) -> Table:
        return _Modernised(self._rows(self._stored()[series, name]), self._started())

    def cpus_per_task(self) -> int:
        return next((int(attribute(task, CPUS_PER_TASK) or 0) for _, task in self._tasks()), 0)

    def _started(self) -> int:
        text = attribute(self.group, START_TIME)
        return int(time.mktime(time.strptime(text.strip()))) if text else 0

    def _rows(self, series: str) -> Rows:
        """Whole, since a file with a group for each sample never held many."""
        group = child(self.group, _TIME_SERIES, series)
        if self.merged_tasks is None:
            tables = [Dataset(child(group, sample, f"{sample} Data")) for sample in names(group)]
        else:
            tables = [Dataset(child(group, name)) for name in names(group)]
        parts = [table.read(0, len(table)) for table in tables]
        return np.concatenate(parts) if parts else np.empty(0, [("Time", "<u8")])

    def _tasks(self) -> Iterator[tuple[str, Group]]:
        tasks = child(self.group, TASKS) if self.merged_tasks is None else self.merged_tasks
        for name in names(tasks):
            task = child(tasks, name)
            if self.merged_tasks is None or attribute(task, NODE_NAME) == self.node:
                yield name, task

    def contents(self) -> Iterator[tuple[bytes, Iterator[Rows]]]:
        for _ in objects.datasets(self.group):
            pass  # only to refuse links
        for series in self._stored().values():
            yield series.encode(), iter([_packed(self._rows(series))])
        for name, task in self._tasks():
            for path, dataset in objects.datasets(task):
                yield b"%s/%s" % (name.encode(), path), dataset.blocks()

    def copy_into(self, step_group: Group) -> None:
        for name, task in self._tasks():
            objects.copy(task, subgroup(step_group, TASKS), name)
            if attribute(listed := child(step_group, TASKS, name), NODE_NAME) is None:
                objects.set_attributes(listed, {NODE_NAME: self.node})
        if self.merged_tasks is not None:
            super().copy_into(step_group)
            return
        node = subgroup(step_group, "Nodes", self.node)
        _copy_attributes(self.group, node, NODE_NAME, TASK_COUNT, START_TIME)
        for series in self._stored().values():
            rows = _packed(self._rows(series))
            for level, table in ((_TIME_SERIES, rows), ("Totals", _totals(rows))):
                group = subgroup(node, level, series)
                _copy_attributes(child(self.group, _TIME_SERIES, series), group, _DATA_TYPE)
                if len(rows):
                    GrowingTable(group, f"{series} Data", table.dtype, len(table)).append(table)


def _copy_attributes(source: Group, target: Group, *wanted: str) -> None:
    values = {name: attribute(source, name) for name in wanted}
    objects.set_attributes(target, {name: value for name, value in values.items() if value is not None})


def _packed(rows: Rows) -> Rows:
    """Without the padding between columns and after texts, which holds anything."""
    packed = np.zeros(len(rows), [(name, rows.dtype[name]) for name in rows.dtype.names or ()])
    for name in rows.dtype.names or ():
        text = rows.dtype[name].kind == "S"
        packed[name] = [value.partition(b"\0")[0] for value in rows[name]] if text else rows[name]
    return packed


def _measured(dtype: np.dtype[np.void]) -> list[str]:
    return [name for name in dtype.names or () if name != "Time" and dtype[name].kind != "S"]


def _totals(rows: Rows) -> Rows:
    if not len(rows):
        return rows
    values = {"Elapsed Time": rows["Time"][-1] - rows["Time"][0]}
    if "Date_Time" in (rows.dtype.names or ()):
        values = {START_TIME: rows["Date_Time"][0], **values}
    for name in _measured(rows.dtype):
        column, title = rows[name], name.replace("_", " ")
        figures = {"Min": column.min(), "Ave": column.mean(), "Max": column.max(), "Total": column.sum()}
        values |= {f"{kind} {title}": value for kind, value in figures.items()}
    return np.array([tuple(values.values())], [(name, value.dtype) for name, value in values.items()])


class _Modernised:
    def __init__(self, old: Rows, started: int) -> None:
        measured = _measured(old.dtype)
        columns = [(COLUMN_NAMES.get(name, name), old.dtype[name]) for name in measured]
        self.dtype = np.dtype([(ELAPSED, "<u8"), (EPOCH, "<u8"), *columns])
        self._rows = rows = np.zeros(len(old), self.dtype)
        for name in measured:
            rows[COLUMN_NAMES.get(name, name)] = old[name]
        # Time may count from the epoch or from the start.
        times = old["Time"].astype("<u8")
        if len(times) and times[0] >= _EARLIEST_EPOCH:
            rows[EPOCH], rows[ELAPSED] = times, times - times.min()
        else:
            rows[EPOCH], rows[ELAPSED] = times + started, times

    def __len__(self) -> int:
        return len(self._rows)

    def read(self, start: int, stop: int) -> Rows:
        return self._rows[start:stop]

    def blocks(self) -> Iterator[Rows]:
        return iter([self._rows] if len(self._rows) else [])
