"""The Standard Workload Format: header lines that start with `;`, then a row of 18 numbers for each job."""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from batchyard.model.limits import MAX_NUMBER
from batchyard.model.units import counted

MAX_LINES = 10_000_000
MAX_LINE_LENGTH = 4096
MAX_HEADER_LINES = 10_000

_COLUMNS = 18
_WAIT, _RUN, _ALLOCATED, _REQUESTED, _LIMIT, _STATUS, _USER, _GROUP, _QUEUE, _PARTITION = (
    2, 3, 4, 7, 8, 10, 11, 12, 14, 15,
)  # fmt: skip
_FAILED, _PARTIAL, _CANCELLED = 0, (2, 3, 4), 5
_SETTING = re.compile(r"; *(\w+) *: *(.*)")
_NUMBER = re.compile(r"\d{1,10}\b", re.ASCII)


class TraceError(Exception):
    pass


class TraceJob(NamedTuple):
    """Times are seconds. A limit of 0 is none."""

    line: int
    text: str
    submitted: int
    run: int
    cpus: int
    limit: int
    user: int
    group: int
    queue: int
    partition: int


class Outcome(NamedTuple):
    job: TraceJob
    started: int
    ended: int
    run: int
    """Without the time that it was suspended."""

    @property
    def wait(self) -> int:
        """All the time between submission and end that was not its last run."""
        return self.ended - self.job.submitted - self.run


Omissions = dict[str, list[int]]
"""Why rows were left out, and their line numbers."""


@dataclass
class Trace:
    header: list[str] = field(default_factory=list)
    jobs: list[TraceJob] = field(default_factory=list)
    """In the order of their submission."""
    omitted: Omissions = field(default_factory=dict)

    def settings(self, name: str) -> list[str]:
        found = filter(None, map(_SETTING.match, self.header))
        return [each[2] for each in found if each[1].lower() == name.lower()]

    def number(self, name: str) -> int:
        """From the header; 0 if it does not say."""
        return next((int(found[0]) for text in self.settings(name) if (found := _NUMBER.match(text))), 0)

    def names(self, kind: str) -> dict[int, str]:
        """From header lines such as `; Queue: 1 batch`."""
        lines = (text.split() for text in self.settings(kind))
        return {int(words[0]): words[1] for words in lines if words[1:] and _NUMBER.fullmatch(words[0])}


def read_trace(path: Path) -> Trace:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            return parse(iter(lambda: file.readline(MAX_LINE_LENGTH + 1), ""))
    except (TraceError, gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise TraceError(f"{path}: {error}") from None


def parse(lines: Iterable[str]) -> Trace:
    trace = Trace()
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE_LENGTH:
            raise TraceError(f"line {number} is longer than {MAX_LINE_LENGTH} characters")
        if number > MAX_LINES:
            raise TraceError(f"a trace may have at most {MAX_LINES} lines")
        text = line.strip()
        if text.startswith(";"):
            if len(trace.header) < MAX_HEADER_LINES:
                trace.header.append(text)
        elif text and isinstance(row := _row(number, text), str):
            trace.omitted.setdefault(row, []).append(number)
        elif text:
            assert isinstance(row, TraceJob)
            trace.jobs.append(row)
    if not trace.jobs:
        raise TraceError("; ".join(["it holds no job in the Standard Workload Format", *said(trace.omitted)]))
    trace.jobs.sort(key=lambda job: job.submitted)
    return trace


def _row(line: int, text: str) -> TraceJob | str:
    """The job, or why there is none."""
    try:
        values = [round(float(word)) for word in text.split()]
    except (ValueError, OverflowError):
        values = []
    if len(values) != _COLUMNS:
        return f"not {_COLUMNS} numbers"
    submitted, run = values[1], values[_RUN]
    cpus, limit = values[_REQUESTED] if values[_REQUESTED] > 0 else values[_ALLOCATED], max(values[_LIMIT], 0)
    if values[_STATUS] in _PARTIAL:
        return "part of a job that has a row of its own"
    if run <= 0:
        return "cancelled before its start" if values[_STATUS] == _CANCELLED else "no run time"
    if cpus <= 0:
        return "no processors"
    user, group = max(values[_USER], 0), max(values[_GROUP], 0)
    if submitted < 0 or max(submitted, run, cpus, limit, user, group) > MAX_NUMBER:
        return "a number out of range"
    return TraceJob(line, text, submitted, run, cpus, limit, user, group, values[_QUEUE], values[_PARTITION])


def said(omitted: Omissions) -> Iterator[str]:
    for why, lines in omitted.items():
        where = f"line {lines[0]}" if len(lines) == 1 else f"the first on line {min(lines)}"
        yield f"{counted(len(lines), 'row')} left out: {why} ({where})"


def write_schedule(path: Path, trace: Trace, cpus: int, note: str, outcomes: Sequence[Outcome]) -> None:
    """The trace's own rows, with the waits, run times and processors of the replay."""
    own = {"MaxJobs": len(outcomes), "MaxRecords": len(outcomes), "MaxProcs": cpus, "Note": note}
    outdated = {"maxjobs", "maxrecords", "maxprocs", "endtime"}
    kept = [
        line for line in trace.header if not ((is_ := _SETTING.match(line)) and is_[1].lower() in outdated)
    ]
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "wt", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in [*kept, *(f"; {name}: {own[name]}" for name in own)])
        for outcome in sorted(outcomes, key=lambda each: (each.job.submitted, each.job.line)):
            row: list[object] = list(outcome.job.text.split())
            row[_WAIT], row[_RUN], row[_ALLOCATED] = outcome.wait, outcome.run, outcome.job.cpus
            if outcome.run < outcome.job.run:
                row[_STATUS] = _FAILED
            print(*row, file=file)
