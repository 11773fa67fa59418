"""The series of a profile, and how each column follows from the values that are sampled."""

from typing import Literal

from batchyard.model.profile import Source
from batchyard.model.record import Record

TASKS = "Tasks"
GPUS = "GPUs"
ELAPSED = "ElapsedTime"
EPOCH = "EpochTime"
_KIB = 1 / 1024
_MIB = 1 / 1024**2


class Column(Record, frozen=True):
    name: str
    type: Literal["<u8", "<f8"]
    value: int
    """Which of a sample's values it comes from."""
    form: Literal["level", "change", "rate"] = "level"
    scale: float = 1


class Series(Record, frozen=True):
    name: str
    columns: tuple[Column, ...]


SERIES: dict[Source, Series] = {
    "task": Series(
        TASKS,
        (
            Column("CPUFrequency", "<u8", 0),
            Column("CPUTime", "<f8", 1, "change"),
            Column("CPUUtilization", "<f8", 1, "rate", 100),
            Column("RSS", "<u8", 2, scale=_KIB),
            Column("VMSize", "<u8", 3, scale=_KIB),
            Column("Pages", "<u8", 4),
            Column("ReadMB", "<f8", 5, "change", _MIB),
            Column("WriteMB", "<f8", 6, "change", _MIB),
        ),
    ),
    "energy": Series("Energy", (Column("Energy", "<u8", 0, "change"), Column("Power", "<u8", 0, "rate"))),
    "network": Series(
        "Network",
        (
            Column("PacketsIn", "<u8", 0, "change"),
            Column("PacketsOut", "<u8", 1, "change"),
            Column("InMB", "<f8", 2, "change", _MIB),
            Column("OutMB", "<f8", 3, "change", _MIB),
        ),
    ),
    "filesystem": Series(
        "Filesystem",
        (
            Column("Reads", "<u8", 0, "change"),
            Column("ReadMB", "<f8", 1, "change", _MIB),
            Column("Writes", "<u8", 2, "change"),
            Column("WriteMB", "<f8", 3, "change", _MIB),
        ),
    ),
    "gpu": Series(
        GPUS,
        (
            Column("GPUUtilization", "<f8", 0),
            Column("GPUMemMB", "<f8", 1, scale=_MIB),
            Column("Power", "<f8", 2),
        ),
    ),
}
