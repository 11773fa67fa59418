"""Merges a job's node-step files into one, losing nothing.

Children read each input in full while this process copies those that they have passed. The output is a
draft until it is complete, and an input goes only once its data has been read back from that draft.
"""

import os
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial

from batchyard.hdf5 import conversion, objects
from batchyard.hdf5.files import JOB_FACTS, JOB_ID, ProfileFile, open_profile
from batchyard.hdf5.folder import (
    JOURNAL,
    NodeFile,
    ProfileError,
    is_step,
    merged_name,
    node_files,
    replacing,
    taking_turns,
)
from batchyard.hdf5.layout import NODE_COUNT, STEP_COUNT, NodeStep
from batchyard.hdf5.objects import HDF5_ERRORS, Group
from batchyard.model.record import Record
from batchyard.profiles.forks import in_children

Key = tuple[str, str]
"""A step and a node."""
Progress = Callable[[str, int, int], None]
_WRITE_BACK_BYTES = 4 << 20
_PROBE_BYTES = 4 << 20


@dataclass(frozen=True)
class Order:
    job: int
    folder: str
    output: str
    steps: Sequence[str | None] = (None,)
    keep: bool = False
    ended: bool = False
    """The job is known to have ended, so nothing will be added to its journals."""
    facts: str = ""


@dataclass
class Outcome:
    merged: list[str] = field(default_factory=list)
    """The names of the inputs whose data is in the output."""
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Part:
    path: str
    key: Key
    node_file: bool = True


class _Survey(Record, frozen=True):
    checksum: int = 0
    problem: str = ""


class _Written(Record, frozen=True):
    taken: list[_Part] = []
    checksums: list[tuple[Key, int]] = []
    problems: list[str] = []
    failure: str = ""


class _Reader:
    """Keeps the last file open, since a merged one gives many parts in a row."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._open: dict[str, ProfileFile] = {}

    def node_step(self, part: _Part) -> NodeStep:
        if part.path not in self._open:
            self.close()
            self._open[part.path] = self._stack.enter_context(open_profile(part.path))
        file = self._open[part.path]
        if part.node_file and file.merged:
            raise ValueError("it is a merged file, not one node's")
        return file.node_step(*part.key)

    def close(self) -> None:
        self._open.clear()
        self._stack.close()


def _survey(reader: _Reader, summed: bool, part: _Part) -> _Survey:
    """Reading a table is enough to test the checksums of its chunks."""
    try:
        with objects.blaming(part.path):
            node_step, total = reader.node_step(part), 0
            if part.node_file and not node_step.series():
                raise ProfileError(f"{part.path}: unfinished: it has no samples yet")
            for name, blocks in node_step.contents():
                if summed:
                    total = objects.checksum(blocks, zlib.crc32(name, total))
                for _ in blocks:
                    pass
            return _Survey(total)
    except ProfileError as error:
        return _Survey(problem=str(error))


def _surveys(parts: Sequence[_Part], *, summed: bool, spare: int = 0) -> Iterator[_Survey]:
    results = in_children(partial(_survey, _Reader(), summed), parts, _Survey, spare=spare)
    for result, part in zip(results, parts, strict=True):
        yield result or _Survey(problem=f"{part.path}: damaged: reading it crashes HDF5")


def _version(path: str) -> tuple[int, int, int] | None:
    try:
        found = os.stat(path)
    except FileNotFoundError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns


class _NothingNew(Exception):
    pass


class _Merge:
    def __init__(self, order: Order, progress: Progress) -> None:
        self._order = order
        self._progress = progress
        self._facts = order.facts
        self._outcome = Outcome()
        self._checksums: dict[Key, int] = {}
        self._kind: type[NodeStep] | None = None
        self._taken: list[_Part] = []

    def run(self, files: list[NodeFile]) -> Outcome:
        order = self._order
        before = _version(order.output)
        inputs = self._gathered() + self._node_parts(files)
        if not inputs:
            return self._outcome
        earlier = self._parts_of(order.output) if before and before[1] else []
        versions = {part.path: _version(part.path) for part in inputs}
        with suppress(_NothingNew), replacing(order.output) as draft:
            self._write_apart(draft, earlier, inputs)
            if not self._taken:
                raise _NothingNew
            if earlier or not order.keep:
                self._verify(draft)
            if _version(order.output) != before:
                raise ProfileError(f"{order.output} changed meanwhile; nothing was merged or removed")
        for part in self._taken:
            if part.node_file and not order.keep:
                self._remove(part.path, versions[part.path])
        self._outcome.merged = list(dict.fromkeys(os.path.basename(part.path) for part in self._taken))
        return self._outcome

    def _wanted(self, step: str) -> bool:
        return any(is_step(step, wanted) for wanted in self._order.steps)

    def _gathered(self) -> list[_Part]:
        """What the merger has merged already, which stays where it is."""
        path = os.path.join(self._order.folder, merged_name(self._order.job))
        if not os.path.exists(path) or os.path.realpath(path) == os.path.realpath(self._order.output):
            return []
        try:
            return [part for part in self._parts_of(path) if self._wanted(part.key[0])]
        except ProfileError as error:
            self._outcome.problems.append(str(error))
            return []

    def _parts_of(self, path: str) -> list[_Part]:
        with open_profile(path) as file, objects.blaming(path):
            if not file.merged or file.attribute(JOB_ID) not in (None, str(self._order.job)):
                raise ProfileError(f"{path} is not the merged profile of job {self._order.job}")
            self._facts = self._facts or file.attribute(JOB_FACTS)
            return [_Part(path, key, node_file=False) for key in file.index()]

    def _node_parts(self, files: list[NodeFile]) -> list[_Part]:
        parts: dict[Key, _Part] = {}
        finished = {file.stem for file in files if file.suffix != JOURNAL}
        for file in files:
            if not self._wanted(file.step):
                continue
            path = os.path.join(self._order.folder, file.name)
            try:
                if file.suffix == JOURNAL and file.stem in finished:  # killed just before removing it
                    if not self._order.keep:
                        self._remove(path, _version(path))
                    continue
                if file.suffix == JOURNAL:
                    if not self._order.ended:
                        conversion.require_abandoned(path)
                    conversion.finish(path)
                    path = os.path.join(self._order.folder, NodeFile(file.job, file.step, file.node).name)
                parts[file.step, file.node] = _Part(path, (file.step, file.node))
            except (ProfileError, OSError) as error:
                self._outcome.problems.append(str(error))
        return list(parts.values())

    def _write_apart(self, draft: str, earlier: list[_Part], inputs: list[_Part]) -> None:
        """In a child, since HDF5 may crash when it cannot write."""

        def write(path: str) -> _Written:
            try:
                self._write(path, earlier, inputs)
            except (ProfileError, *HDF5_ERRORS) as error:
                return _Written(failure=str(error))
            return _Written(self._taken, list(self._checksums.items()), self._outcome.problems)

        (written,) = in_children(write, [draft], _Written)
        if not written or written.failure:
            with open(draft, "ab") as file:
                file.write(bytes(_PROBE_BYTES))  # raises the true cause, if that is a lack of room
            raise ProfileError(written.failure if written else "HDF5 crashed; nothing was merged or removed")
        self._taken, self._checksums = written.taken, dict(written.checksums)
        self._outcome.problems = written.problems

    def _write(self, draft: str, earlier: list[_Part], inputs: list[_Part]) -> None:
        parts = earlier + inputs
        repeats = len({part.key for part in parts}) < len(parts)
        surveys = _surveys(parts, summed=bool(earlier) or repeats or not self._order.keep, spare=1)
        reader, flushed = _Reader(), 0
        with objects.created(draft) as root, open(draft, "rb") as file, ExitStack() as stack:
            stack.callback(reader.close)
            for index, (survey, part) in enumerate(zip(surveys, parts, strict=True)):
                problem = survey.problem or self._add(root, reader.node_step(part), part, survey.checksum)
                if problem and index < len(earlier):
                    raise ProfileError(f"{problem}; nothing can be added to it")
                if problem:
                    self._outcome.problems.append(problem)
                elif index >= len(earlier):
                    self._taken.append(part)
                if (size := os.fstat(file.fileno()).st_size) > flushed + _WRITE_BACK_BYTES:
                    # Starts the disk on it now, so that little is left for the sync at the end.
                    os.posix_fadvise(file.fileno(), flushed, size - flushed, os.POSIX_FADV_DONTNEED)
                    flushed = size
                self._progress("merging", index + 1, len(parts))
            self._label(root)

    def _add(self, root: Group, node_step: NodeStep, part: _Part, checksum: int) -> str:
        """Returns why it cannot be added."""
        self._kind = self._kind or type(node_step)
        if self._kind is not type(node_step):
            return f"{part.path}: its layout is not that of the job's other files"
        if part.key not in self._checksums:
            node_step.copy_into(self._kind.step_group(root, node_step.step))
            self._checksums[part.key] = checksum
        if self._checksums[part.key] != checksum:
            return (
                f"{part.path}: other samples of step {node_step.step} on {node_step.node} are merged already"
            )
        return ""

    def _label(self, root: Group) -> None:
        counts = Counter(step for step, _ in self._checksums)
        objects.set_attributes(root, {STEP_COUNT: len(counts), JOB_ID: str(self._order.job)})
        if self._facts:
            objects.set_attributes(root, {JOB_FACTS: self._facts})
        for step, count in counts.items():
            assert self._kind
            objects.set_attributes(self._kind.step_group(root, step), {NODE_COUNT: count})

    def _verify(self, draft: str) -> None:
        parts = [_Part(draft, key, node_file=False) for key in self._checksums]
        for index, (survey, part) in enumerate(zip(_surveys(parts, summed=True), parts, strict=True)):
            if survey != _Survey(self._checksums[part.key]):
                step, node = part.key
                raise ProfileError(
                    f"step {step} on {node} does not read back as written; nothing was removed"
                )
            self._progress("verifying", index + 1, len(parts))

    def _remove(self, path: str, version: tuple[int, int, int] | None) -> None:
        try:
            if _version(path) not in (version, None):
                self._outcome.problems.append(f"{path}: unfinished: it changed while it was being merged")
            else:
                os.unlink(path)
        except FileNotFoundError:
            pass
        except OSError as error:
            self._outcome.problems.append(f"{path}: merged, but it cannot be removed: {error.strerror}")


def merge(order: Order, progress: Progress = lambda *_: None, files: list[NodeFile] | None = None) -> Outcome:
    """Raises ProfileError, having changed nothing, if the output cannot be made.

    Whoever gives the job's `files` has listed them while `taking_turns`.
    """
    try:
        if files is not None:
            return _Merge(order, progress).run(files)
        with taking_turns(order.folder):
            return _Merge(order, progress).run(node_files(order.folder).get(order.job, []))
    except HDF5_ERRORS as error:
        raise ProfileError(f"cannot merge into {order.output}: {error}") from None
