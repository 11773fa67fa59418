"""Today's layout, and what it has in common with the old one: a file holds node-steps, which hold tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from batchyard.hdf5 import objects
from batchyard.hdf5.objects import Dataset, Group, Rows, child, names

STEP_COUNT = "Number of Steps"
NODE_COUNT = "Number of Nodes"
CPUS_PER_TASK = "CPUs per Task"
START_TIME = "Start Time"
NODE_NAME = "Node Name"
TASK_COUNT = "Number of Tasks"


class Table(Protocol):
    """Samples, with ElapsedTime first and today's names for the columns."""

    dtype: np.dtype[np.void]

    def __len__(self) -> int: ...

    def read(self, start: int, stop: int) -> Rows: ...

    def blocks(self) -> Iterator[Rows]: ...


@dataclass
class NodeStep:
    """What one node sampled of one step."""

    step: str
    node: str
    group: Group

    old = False

    @staticmethod
    def steps(root: Group) -> dict[str, Group]:
        """Of a merged file."""
        steps = child(root, "Steps")
        return {name: child(steps, name) for name in names(steps)}

    @staticmethod
    def step_group(root: Group, step: str) -> Group:
        return objects.subgroup(root, "Steps", step)

    @classmethod
    def merged(cls, step: str, step_group: Group, node: str) -> "NodeStep":
        return cls(step, node, child(step_group, "Nodes", node))

    def series(self) -> list[str]:
        return names(self.group)

    def table_names(self, series: str) -> list[str]:
        """A task's is its rank. A series of the whole node has one table, of its own name."""
        found = child(self.group, series)
        return names(found) if found is None or objects.is_group(found) else [series]

    def table(self, series: str, name: str) -> Table:
        found = child(self.group, series)
        return Dataset(child(found, name) if objects.is_group(found) else found)

    def cpus_per_task(self) -> int:
        return int(objects.attribute(self.group, CPUS_PER_TASK) or 0)

    def contents(self) -> Iterator[tuple[bytes, Iterator[Rows]]]:
        """All of its data, by names that are the same before and after a merge."""
        return ((name, dataset.blocks()) for name, dataset in objects.datasets(self.group))

    def copy_into(self, step_group: Group) -> None:
        objects.copy(self.group, objects.subgroup(step_group, "Nodes"), self.node)
