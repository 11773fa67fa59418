"""sh5util: merges a job's profile, and extracts from it."""

import os
import pwd
import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from batchyard.cli.profiling.cluster import ClusterView, own_name
from batchyard.hdf5.folder import ProfileError, job_paths, merged_name, taking_turns

if TYPE_CHECKING:
    from batchyard.profiles.extract import Selection

_EXTRACTION_FAILED = 237
_PATIENCE_SECONDS = 2
_LOGGED_SECONDS = 10
_JOB = re.compile(r"([0-9]{1,18})(?:\.([0-9]{1,10}|batch|extern|interactive))?")
_LEVELS = ("node:totals", "node:timeseries")
_MODES = ("extract", "item-extract", "list")


def _say(text: str) -> None:
    print(f"sh5util: {text}", file=sys.stderr)


class _Progress:
    """Silent for a short merge. A terminal gets one line that changes, and a log a line now and then."""

    def __init__(self) -> None:
        self._due = time.monotonic() + _PATIENCE_SECONDS
        self._terminal = sys.stderr.isatty()
        self._shown = False

    def __call__(self, doing: str, done: int, total: int) -> None:
        if time.monotonic() >= self._due or (self._shown and done == total):
            self._due = time.monotonic() + (0.1 if self._terminal else _LOGGED_SECONDS)
            self._shown = done < total
            end = "\r" if self._terminal and self._shown else "\n"
            print(f"sh5util: {doing}: {done:,} of {total:,} ({done / total:.0%})", end=end, file=sys.stderr)


class _Command:
    def __init__(self, options: dict[str, str], cluster: ClusterView) -> None:
        self._options = options
        self._cluster = cluster
        self._problems: list[str] = []

    def _folder(self) -> str:
        top, user = self._options.get("profiledir") or self._cluster.profiles(), self._options.get("user")
        if "profiledir" in self._options:
            os.stat(top)
        if user and user.isdecimal() and not os.path.isdir(os.path.join(top, user)):
            with suppress(KeyError, OverflowError):
                user = pwd.getpwuid(int(user)).pw_name
        return os.path.join(top, user or own_name())

    def _finish(self, failure: int) -> int:
        for problem in self._problems:
            _say(f"error: {problem}")
        return failure if self._problems else 0

    def merge(self, job: int, steps: list[str | None]) -> int:
        from batchyard.profiles.merge import Order, merge

        folder, output = self._folder(), self._options.get("output") or f"./{merged_name(job)}"
        _say(f"Merging node-step files into {output}")
        outcome = merge(Order(job, folder, output, steps, "savefiles" in self._options), _Progress())
        for name in outcome.merged if "verbose" in self._options else ():
            _say(f"Merged {name}")
        if not outcome.merged and not outcome.problems:
            _say(f"No node-step files found for jobid {job} in {folder}")
        self._problems += outcome.problems
        return self._finish(1)

    @contextmanager
    def _selection(self, job: int, steps: list[str | None]) -> Iterator["tuple[Selection, str]"]:
        from batchyard.profiles.extract import Selection
        from batchyard.profiles.sources import samples_in

        options = self._options
        with ExitStack() as stack:
            paths = [source := options.get("input") or f"./{merged_name(job)}"]
            if "input" not in options and not os.path.exists(source):
                stack.enter_context(taking_turns(source := self._folder()))
                if not (paths := job_paths(source, job)):
                    raise ProfileError(
                        f"there is no ./{merged_name(job)}, and nothing of job {job} in {source}"
                    )
            samples = stack.enter_context(samples_in(paths))
            self._problems += samples.problems
            for step in steps:
                if step and not samples.steps([step]):
                    raise ProfileError(
                        f"{source} has no step {step}; its steps: {', '.join(samples.steps())}"
                    )
            node = None if options.get("node") == "*" else options.get("node")
            yield Selection(samples, samples.steps(steps), options.get("series") or "Tasks", node), source

    def extract(self, mode: str, job: int, steps: list[str | None]) -> int:
        try:
            with self._selection(job, steps) as (selection, source):
                names = selection.columns().names or ()
                if mode == "list":
                    print(*names, sep="\n")
                else:
                    self._write(mode, job, selection, source)
        except (ProfileError, OSError) as error:
            self._problems.append(str(error))
        return self._finish(_EXTRACTION_FAILED)

    def _write(self, mode: str, job: int, selection: "Selection", source: str) -> None:
        from batchyard.profiles import extract
        from batchyard.profiles.items import Items
        from batchyard.profiles.output import write_csv, write_parquet

        options, items = self._options, None
        output = options.get("output") or f"./extract_{job}.{options.get('format', 'csv').lower()}"
        if os.path.exists(output) and os.path.isfile(source) and os.path.samefile(output, source):
            raise ProfileError(f"{output} is the input")
        if mode == "item-extract":
            column = selection.column(options["data"])
            _say(f"Extracting '{column}' from '{selection.series}' data from {source} into {output}")
            frames = (items := Items(selection, column)).frames()
        else:
            _say(f"Extracting job data from {source} into {output}")
            totals = options.get("level", _LEVELS[0]).lower() == _LEVELS[0]
            frames = (extract.totals if totals else extract.time_series)(selection)
        if options.get("format", output.rpartition(".")[2]).lower() == "parquet":
            write_parquet(frames, output)
        else:
            write_csv(frames, output, items.header if items else None)
        for step, peak in items.peaks.items() if items else ():
            total = f"{peak.total:f}" if isinstance(peak.total, float) else peak.total
            print(
                f"    Step {step} Maximum accumulated {column} Value ({total}) "
                f"occurred at Time={peak.elapsed}, Ave Node {peak.mean:f}"
            )


def _jobs(text: str) -> dict[int, list[str | None]]:
    jobs: dict[int, list[str | None]] = {}
    for word in text.split(","):
        if not (match := _JOB.fullmatch(word.strip())):
            raise ProfileError(f"{word!r} is not JOB or JOB.STEP")
        step = match[2]
        jobs.setdefault(int(match[1]), []).append(str(int(step)) if step and step.isdecimal() else step)
    return jobs


def main(options: dict[str, str], operands: list[str], cluster: ClusterView) -> int:
    modes = [mode for mode in _MODES if mode in options]
    if not modes and "data" in options:
        modes = ["item-extract"]
    elif not modes and options.keys() & {"level", "series", "node", "input", "format"}:
        modes = ["extract"]  # and never a merge, which would remove files
    if operands:
        raise ProfileError(f"unexpected argument {operands[0]!r}")
    if len(modes) > 1:
        raise ProfileError("give only one of -E, -I and -L")
    if "jobs" not in options:
        raise ProfileError("JobID must be specified, with -j")
    if (modes == ["item-extract"]) != ("data" in options):
        raise ProfileError("-I and --data go together")
    if options.get("level", _LEVELS[0]).lower() not in _LEVELS:
        raise ProfileError(f"the levels are Node:Totals and Node:TimeSeries, not {options['level']!r}")
    if options.get("format", "csv").lower() not in ("csv", "parquet"):
        raise ProfileError(f"the formats are csv and parquet, not {options['format']!r}")
    jobs = _jobs(options["jobs"])
    if len(jobs) > 1 and options.keys() & {"input", "output"}:
        raise ProfileError("a file holds one job, so -i and -o cannot be given with several")
    codes = []
    for job, steps in jobs.items():
        command = _Command(options, cluster)
        codes.append(command.extract(modes[0], job, steps) if modes else command.merge(job, steps))
    return max(codes)
