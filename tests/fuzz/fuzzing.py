"""Seeded and quick. With FUZZ=N, each test takes a new seed and N times as many examples."""

import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

_LONGER = int(os.environ.get("FUZZ", 0))
AWKWARD = [
    "",
    " ",
    "\t",
    "\n",
    "\r",
    "\0",
    "\\",
    '"',
    "'",
    "%",
    "é",
    "٣",
    "²",
    "\udcff",
    "9" * 20,
    "9" * 5000,
]
NUMBERS = ["0", "1", "2", "07", "-1", "1.5", "1e9", "nan", "inf", "4294967296", "2147483647"]


def fuzz(examples):
    return settings(
        max_examples=examples * max(_LONGER, 1),
        derandomize=not _LONGER,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def texts(pieces, most=8):
    """Of a language's own pieces, given with blanks between them, and some that trouble any."""
    words = pieces.split() if isinstance(pieces, str) else list(pieces)
    return st.lists(st.sampled_from(words * 3 + NUMBERS + AWKWARD), max_size=most).map("".join)


def raw(text):
    return text.encode(errors="surrogateescape")
