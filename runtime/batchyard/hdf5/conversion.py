"""Turns a journal into a node-step file."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

import msgspec
import numpy as np
from numpy.typing import NDArray

from batchyard.hdf5 import journal, layout, objects
from batchyard.hdf5.folder import FINISHED, JOURNAL, ProfileError, replacing
from batchyard.hdf5.journal import Header
from batchyard.hdf5.objects import Group, GrowingTable, Rows
from batchyard.hdf5.series import ELAPSED, EPOCH, GPUS, SERIES, TASKS
from batchyard.model.profile import SOURCES

_ROW = np.dtype([("table", "<u8"), ("elapsed", "<f8"), ("values", "<f8", journal.VALUES)])
_BLOCK_ROWS = 1 << 18
_MAX_HEADER_BYTES = 4096
_SHORTEST_SECONDS = 0.5
_SILENCE_SECONDS = 120


class _Table:
    def __init__(self, node: Group, key: int, rows: int, started: int) -> None:
        number, source = divmod(key, 1 << 32)
        if source >= len(SOURCES):
            raise ValueError("a row has an unknown source")
        series = SERIES[SOURCES[source]]
        self._columns, self._started = series.columns, started
        self._dtype = np.dtype([(ELAPSED, "<u8"), (EPOCH, "<u8"), *((c.name, c.type) for c in self._columns)])
        self._last = np.zeros(1, _ROW)
        if series.name in (TASKS, GPUS):
            self._table = GrowingTable(objects.subgroup(node, series.name), str(number), self._dtype, rows)
        else:
            self._table = GrowingTable(node, series.name, self._dtype, rows)

    def add(self, samples: Rows) -> None:
        samples = np.concatenate([self._last, samples])
        # This drops repeats, and the zeros that a crash can leave at the end of a file.
        latest = np.maximum.accumulate(samples["elapsed"])
        samples = samples[np.concatenate([[True], samples["elapsed"][1:] > latest[:-1]])]
        if len(samples) == 1:
            return
        self._last, times = samples[-1:].copy(), samples["elapsed"]
        # Counters move in ticks, so the rate of a moment between a sample and an exit would be noise.
        seconds = np.where(times[:-1], np.maximum(np.diff(times), _SHORTEST_SECONDS), np.diff(times))
        rows = np.empty(len(seconds), self._dtype)
        rows[ELAPSED] = times[1:].round()
        rows[EPOCH] = rows[ELAPSED] + self._started
        for column in self._columns:
            values: NDArray[np.float64] = samples["values"][:, column.value] * column.scale
            if column.type == "<u8" and column.form != "rate":
                values = values.round()
            values = values[1:] if column.form == "level" else np.diff(values).clip(0)
            rows[column.name] = values / seconds if column.form == "rate" else values
        self._table.append(rows)


def _read_header(file: BinaryIO) -> Header:
    size = int.from_bytes(file.read(4))
    try:
        header = msgspec.msgpack.decode(file.read(min(size, _MAX_HEADER_BYTES)), type=Header)
    except msgspec.DecodeError:
        raise ValueError("it does not begin as a journal does") from None
    if header.version > journal.VERSION:
        raise ValueError("a later release wrote it")
    return header


def convert(path: str, target: str, last_rows: bytes = b"") -> None:
    """Takes the rows that the journal has now. Raises ProfileError."""
    with objects.blaming(path), objects.open_regular(path) as file:
        header, start = _read_header(file), file.tell()
        total = (os.fstat(file.fileno()).st_size - start) // _ROW.itemsize

        def blocks() -> Iterator[Rows]:
            file.seek(start)
            for done in range(0, total, _BLOCK_ROWS):
                yield np.frombuffer(file.read(min(_BLOCK_ROWS, total - done) * _ROW.itemsize), _ROW)
            yield np.frombuffer(last_rows, _ROW)

        counts: Counter[int] = Counter()
        for block in blocks():
            keys, found = np.unique(block["table"][block["elapsed"] > 0], return_counts=True)
            counts.update(dict(zip(keys.tolist(), found.tolist(), strict=True)))
        with objects.created(target) as root:
            node = _node_group(root, header)
            tables = {key: _Table(node, key, rows, header.started) for key, rows in counts.items()}
            for block in blocks():
                ordered = block[np.argsort(block["table"], kind="stable")]
                keys, firsts = np.unique(ordered["table"], return_index=True)
                for key, samples in zip(keys.tolist(), np.split(ordered, firsts)[1:], strict=True):
                    if key in tables:
                        tables[key].add(samples)


def _node_group(root: Group, header: Header) -> Group:
    node = objects.subgroup(root, header.node)
    values: dict[str, int | str] = {
        "Node Index": header.node_index,
        layout.NODE_NAME: header.node,
        layout.TASK_COUNT: header.tasks,
        layout.CPUS_PER_TASK: header.cpus_per_task,
        layout.START_TIME: time.strftime("%a %b %d %H:%M:%S %Y", time.localtime(header.started)),
    }
    objects.set_attributes(node, values)
    objects.subgroup(node, TASKS)
    return node


def finish(path: str, last_rows: bytes = b"") -> None:
    """Replaces a journal with its node-step file."""
    target = path.removesuffix(JOURNAL) + FINISHED
    with replacing(target, 0o600) as draft:
        convert(path, draft, last_rows)
        with objects.blaming(target), objects.opened(draft) as root:
            for _, dataset in objects.datasets(root):
                objects.checksum(dataset.blocks())
    with suppress(FileNotFoundError):
        os.unlink(path)


def require_abandoned(path: str) -> None:
    """By its silence as well as its lock, since some file systems do not share locks between hosts."""
    with objects.blaming(path), objects.open_regular(path) as file:
        objects.require_unlocked(file)
        if (
            time.time() - os.fstat(file.fileno()).st_mtime
            < _SILENCE_SECONDS + 2 * _read_header(file).interval
        ):
            raise ProfileError(f"{path}: unfinished: its step may still be running")
