"""What a running step appends to: a header, and then rows of one size.

An HDF5 file is unreadable until it is closed; a journal is whole after any kill. Its counters run from the
step's start, so a row that is lost or repeated changes no total.
"""

import struct

from batchyard.model.profile import SOURCES, Source
from batchyard.model.record import Positive, Record, Timestamp

VERSION = 1
VALUES = 7
ROW = struct.Struct(f"<IId{VALUES}d")
"""The source's index, a task's rank or a GPU's number, the seconds since the start, and the values."""


class Header(Record, frozen=True):
    version: int
    node: str
    node_index: int
    tasks: int
    cpus_per_task: int
    started: Timestamp
    interval: Positive
    """The journal is written to, or touched, at least this often while its step runs."""


def row(source: Source, number: int, elapsed: float, *values: float) -> bytes:
    return ROW.pack(SOURCES.index(source), number, elapsed, *values, *[0] * (VALUES - len(values)))
