"""Reads a `sacct -P` dump. A bad row is reported by its line, and the others are imported."""

import gzip
import io
import logging
import os
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import msgspec

from batchyard.model.usage import NEVER, Event, Run, RunStep
from batchyard.model.zones import zone_named
from batchyard.rollup.cluster import Cluster
from batchyard.rollup.errors import RollupError
from batchyard.rollup.progress import Progress
from batchyard.rollup.sacct_rows import Fields, read_row
from batchyard.store.usage import schema
from batchyard.store.usage.own import Key

XDMOD_FIELDS = (
    "jobid,jobidraw,cluster,partition,qos,account,group,gid,user,uid,submit,eligible,start,end,elapsed,"
    "exitcode,state,nnodes,ncpus,reqcpus,reqmem,reqtres,alloctres,timelimit,nodelist,jobname"
)
MAX_LINE_CHARACTERS = 1 << 20
MAX_BAD_ROWS = 10_000
_NEEDED = ("JobID JobIDRaw", "User UID", "Start", "End Elapsed ElapsedRaw", "AllocTRES AllocCPUS NCPUS")
_BATCH = 10_000

log = logging.getLogger(__name__)
_decode = msgspec.msgpack.Decoder(Run).decode


@dataclass
class Dump:
    runs: dict[str, dict[Key, bytes]] = field(default_factory=lambda: defaultdict(dict))
    """By cluster. Encoded, which takes a quarter of the memory."""
    bad_rows: int = 0
    _last: tuple[str, Key, Run] | None = None

    def add(self, cluster: str, key: Key, run: Run) -> None:
        self.flush()
        if record := self.runs[cluster].get(key):
            earlier = _decode(record)
            if earlier.ended and run.ended and (earlier.started, earlier.ended) != (run.started, run.ended):
                raise ValueError(
                    f"job {run.label} is on an earlier line, with this submit time but other times"
                )
            run = earlier if earlier.ended and not run.ended else run
        self._last = cluster, key, run

    def add_step(self, label: str, step: RunStep) -> None:
        if not self._last or self._last[2].label != label:
            raise ValueError(f"step {label}.{step.label} does not follow its job")
        run = self._last[2]
        if all(each.label != step.label for each in run.steps[-1:] + run.steps[:1]):
            run.steps += (step,)

    def flush(self) -> None:
        if self._last:
            cluster, key, run = self._last
            self.runs[cluster][key], self._last = msgspec.msgpack.encode(run), None


def _lines(path: Path, progress: Progress) -> Iterator[tuple[int, str]]:
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        stream = gzip.GzipFile(fileobj=file) if path.suffix.lower() == ".gz" else file
        text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="backslashreplace")
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS), ""), 1):
            if len(line) == MAX_LINE_CHARACTERS:
                raise RollupError(
                    f"{path}:{number}: a line may have at most {MAX_LINE_CHARACTERS} characters"
                )
            if "\0" in line:
                raise RollupError(f"{path}:{number}: this is not UTF-8 text")
            if size and not number % _BATCH:
                progress(file.tell(), size)
            if line.strip("| \t\n"):
                yield number, line.strip()


def _names(text: str, separator: str) -> list[str]:
    return [name.partition("%")[0].strip().lower() for name in text.rstrip(separator).split(separator)]


def _is_header(line: str) -> bool:
    return not {"jobid", "jobidraw"}.isdisjoint(_names(line, "|")) and not any(
        map(str.isdigit, line.split("|"))
    )


def _check(names: list[str], where: str) -> list[str]:
    for choice in _NEEDED:
        if set(names).isdisjoint(choice.lower().split()):
            raise RollupError(f"{where}: the dump needs the field {choice.replace(' ', ' or ')}")
    return names


def _assumed_fields(line: str, where: str) -> list[str]:
    names = _names(XDMOD_FIELDS, ",")
    if "|" not in line:
        raise RollupError(f"{where}: there is no | in {line[:60]!r}; give the output of `sacct -P` as it is")
    if line.count("|") < len(names) - 1:
        raise RollupError(f"{where}: this is not a header; name the fields with --fields JobID,User,...")
    log.info("%s: there is no header, so the fields are taken to be Open XDMoD's", where)
    return names


def _fields(line: str, names: list[str]) -> Fields:
    cells = line.split("|")
    if len(cells) > len(names) and not cells[-1]:
        cells.pop()  # sacct -p
    if (extra := len(cells) - len(names)) > 0 and "jobname" in names:
        place = names.index("jobname")
        cells[place : place + extra + 1] = ["|".join(cells[place : place + extra + 1])]
    if len(cells) != len(names):
        raise ValueError(f"it has {len(cells)} fields, not {len(names)}")
    return dict(zip(names, map(str.strip, cells), strict=True))


def read_dump(path: Path, fields: str | None, cluster: str | None, progress: Progress) -> Dump:
    """Times are read in this process's zone, as sacct wrote them in its own."""
    dump, zone = Dump(), zone_named(os.environ.get("TZ"))
    names = _check(_names(fields, ","), "--fields") if fields else []
    try:
        for number, line in _lines(path, progress):
            if not line[0].isdigit() and _is_header(line):
                names = _check(_names(line, "|"), f"{path}:{number}")
                continue
            names = names or _assumed_fields(line, f"{path}:{number}")
            try:
                row = _fields(line, names)
                match read_row(row, zone):
                    case str(label), RunStep() as step:
                        dump.add_step(label, step)
                    case (int(serial), int(part)), Run() as run:
                        dump.add(cluster or row.get("cluster") or "cluster", (serial, part), run)
            except ValueError as error:
                log.error("%s:%d: %s", path, number, error)
                dump.bad_rows += 1
                if dump.bad_rows == MAX_BAD_ROWS:
                    raise RollupError(f"{path} has {MAX_BAD_ROWS} bad rows, so none was imported") from None
    except (OSError, EOFError, zlib.error) as error:
        raise RollupError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    dump.flush()
    if not (dump.runs or dump.bad_rows):
        log.warning("%s has no jobs", path)
    return dump


def copy_dump(runs: dict[Key, bytes], capacity: str, cluster: Cluster, progress: Progress) -> None:
    """An older dump takes nothing back that a newer one has said."""
    state, records, done, first = cluster.state, iter(runs.items()), 0, NEVER
    while batch := {key: _decode(record) for key, record in islice(records, _BATCH)}:
        stored = cluster.stored(schema.runs, batch)
        for key, run in list(batch.items()):
            first = min(first, run.submitted)
            state.read_at = max(state.read_at, run.until + 1)
            if key in stored and not run.ended and _decode(stored[key]).until > run.until:
                del batch[key]
        cluster.put(schema.runs, batch, stored)
        progress(done := done + _BATCH, len(runs))
    if capacity and runs:
        stored = cluster.select(schema.events)
        cluster.put(schema.events, {(first, 0): Event("capacity", "", first, 0, capacity)}, stored)
        _chain_capacities(cluster)


def _chain_capacities(cluster: Cluster) -> None:
    """Each dump's capacity holds from its first job until the next dump's."""
    stored = cluster.select(schema.events)
    events = cluster.missing(schema.events, stored, ())
    keys = sorted(events)
    for key, (ended, _) in zip(keys, [*keys[1:], (0, 0)], strict=True):
        events[key].ended = ended
    cluster.put(schema.events, events, stored)
