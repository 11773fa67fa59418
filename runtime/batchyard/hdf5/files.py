"""Opens a profile of either layout, merged or one node's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from batchyard.hdf5 import objects
from batchyard.hdf5.folder import NodeFile
from batchyard.hdf5.layout import STEP_COUNT, NodeStep
from batchyard.hdf5.objects import Group, child, names
from batchyard.hdf5.old_layout import NODE_PREFIX, STEP_PREFIX, OldNodeStep

JOB_ID = "Job Id"
JOB_FACTS = "Job Record"
"""These two attributes of a merged file are Batchyard's own."""


class ProfileFile:
    """Its methods, and those of its node-steps, raise HDF5_ERRORS."""

    def __init__(self, path: str, root: Group) -> None:
        self._root = root
        self._named = NodeFile.parse(os.path.basename(path))
        top = names(root)
        self._kind = OldNodeStep if any(name.startswith(STEP_PREFIX) for name in top) else NodeStep
        self._steps = self._kind.steps(root)
        self.merged = bool(self._steps) or self.attribute(STEP_COUNT) is not None
        if not self.merged:
            if not self._named:
                raise ValueError("it is neither a merged profile nor named JOB_STEP_NODE.h5")
            if top == [NODE_PREFIX + self._named.node]:
                self._kind = OldNodeStep
            elif top != [self._named.node]:
                raise ValueError(f"it should hold the node {self._named.node} and nothing else")

    def attribute(self, name: str) -> Any:
        return objects.attribute(self._root, name)

    def index(self) -> list[tuple[str, str]]:
        """Steps and nodes, in text order."""
        if self._named and not self.merged:
            return [(self._named.step, self._named.node)]
        return [(step, node) for step, group in self._steps.items() for node in names(child(group, "Nodes"))]

    def node_step(self, step: str, node: str) -> NodeStep:
        if self.merged:
            found = self._kind.merged(step, self._steps[step], node)
        else:
            found = self._kind(step, node, child(self._root, NODE_PREFIX * self._kind.old + node))
        if not objects.is_group(found.group):
            raise ValueError(f"{node} is not a group")
        return found


@contextmanager
def open_profile(path: str) -> Iterator[ProfileFile]:
    """Raises ProfileError."""
    with objects.opened(path) as root:
        with objects.blaming(path):
            file = ProfileFile(path, root)
        yield file
