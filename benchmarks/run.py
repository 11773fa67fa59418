"""What a group of benchmarks is asked to do."""

import subprocess
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.table import Section


def make(target: str) -> None:
    """For tools that only one group needs."""
    subprocess.run(["make", "--silent", target], check=True, stdout=sys.stderr)


@dataclass(frozen=True)
class Run:
    section: Section
    parts: list[str]
    sides: list[str]
    scale: float
    dump: Path | None

    @contextmanager
    def attempt(self, what: str) -> Iterator[None]:
        """A failure becomes a row, so that the rest is still measured."""
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            self.section.failures.append(f"{what}: {error!r}"[:100])
