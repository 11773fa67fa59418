"""A job's samples wherever they lie: in a merged file, in nodes' files, or in running steps' journals."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from batchyard.hdf5 import conversion, objects
from batchyard.hdf5.files import JOB_FACTS, JOB_ID, open_profile
from batchyard.hdf5.folder import FINISHED, JOURNAL, ProfileError, is_step
from batchyard.hdf5.layout import NodeStep


@dataclass
class Samples:
    places: dict[tuple[str, str], str] = field(default_factory=dict)
    """The file of each step and node."""
    job: str = ""
    facts: str = ""
    problems: list[str] = field(default_factory=list)
    _current: str = ""

    def add(self, path: str) -> None:
        with open_profile(path) as file, objects.blaming(path):
            for key in file.index():
                self.places.setdefault(key, path)
            self.job = self.job or str(file.attribute(JOB_ID) or "")
            self.facts = self.facts or str(file.attribute(JOB_FACTS) or "")

    def steps(self, wanted: Sequence[str | None] = (None,)) -> list[str]:
        labels = {step for step, _ in self.places}
        return sorted(label for label in labels if any(is_step(label, each) for each in wanted))

    def node_steps(self, steps: Sequence[str], node: str | None = None) -> Iterator[NodeStep]:
        """In text order. Each can be read only until the next is asked for, and within `reading`."""
        chosen, current = set(steps), None
        with ExitStack() as stack:
            for key in sorted(key for key in self.places if key[0] in chosen and node in (None, key[1])):
                if self.places[key] != current:
                    stack.close()
                    file = stack.enter_context(open_profile(current := self.places[key]))
                self._current = self.places[key]
                yield file.node_step(*key)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Blames an error on the file that was last opened."""
        try:
            yield
        except objects.HDF5_ERRORS as error:
            if isinstance(error, OSError) and error.errno:  # the system's, such as a full disk
                raise
            with objects.blaming(self._current):
                raise


@contextmanager
def samples_in(paths: Sequence[str]) -> Iterator[Samples]:
    """The first file that has a node-step gives it. Raises ProfileError if none can be read."""
    samples = Samples()
    with ExitStack() as stack:
        scratch = ""
        for path in paths:
            try:
                if path.endswith(JOURNAL):
                    scratch = scratch or stack.enter_context(tempfile.TemporaryDirectory(prefix="profile-"))
                    name = os.path.basename(path).removesuffix(JOURNAL) + FINISHED
                    path = _snapshot(path, os.path.join(scratch, name))
                samples.add(path)
            except ProfileError as error:
                samples.problems.append(str(error))
        if samples.problems and not samples.places:
            raise ProfileError(samples.problems[0])
        with samples.reading():
            yield samples


def _snapshot(journal: str, copy: str) -> str:
    try:
        conversion.convert(journal, copy)
    except ProfileError:
        if os.path.exists(journal):
            raise
        return journal.removesuffix(JOURNAL) + FINISHED  # its step has just ended
    return copy
