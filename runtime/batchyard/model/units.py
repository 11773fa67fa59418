"""Time limits, amounts of memory and counts, as people type and read them."""

import re
from fractions import Fraction
from functools import lru_cache
from math import ceil

from batchyard.model.limits import MAX_NUMBER

UNLIMITED = 0
"""The time limit of a job that has none."""
YEAR_MINUTES = 365 * 24 * 60
"""What stands for unlimited where a length is needed."""

_TIME = re.compile(r"(?:([0-9]{1,9})-)?([0-9]{1,9})(?::([0-9]{1,9}))?(?::([0-9]{1,9}))?")
_QUANTITY = re.compile(r"([0-9]{1,18}(?:\.[0-9]{1,9})?) ?([KMGT])(i?)B?", re.IGNORECASE)


def parse_minutes(text: str) -> int:
    """Reads Slurm's M, M:S, H:M:S, D-H, D-H:M and D-H:M:S, rounding up. Raises ValueError."""
    if text.upper() in ("UNLIMITED", "INFINITE", "-1"):
        return UNLIMITED
    return ceil(parse_seconds(text) / 60)


def parse_seconds(text: str) -> int:
    """Reads the same forms. Raises ValueError."""
    match = _TIME.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not a time such as 30, 1:30:00 or 2-12")
    days, first, second, third = (int(number or 0) for number in match.groups())
    hours, minutes, seconds = (first, second, third) if match[1] or match[4] else (0, first, second)
    total = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    if total > MAX_NUMBER // 60 * 60:
        raise ValueError(f"the time {text!r} is too long")
    return total


def parse_quantity(text: str) -> int:
    """Reads a Kubernetes quantity (16Gi, 500M) as whole MiB. Raises ValueError."""
    match = _QUANTITY.fullmatch(text)
    if not match:
        raise ValueError(f"{text!r} is not an amount of memory with a unit, such as 16Gi or 500Mi")
    unit: int = (1024 if match[3] else 1000) ** ("KMGT".index(match[2].upper()) + 1)
    mebibytes = int(Fraction(match[1]) * unit) >> 20
    if not 0 < mebibytes <= MAX_NUMBER:
        raise ValueError(f"{text!r} is not between 1Mi and 2047Ti")
    return mebibytes


@lru_cache(maxsize=1024)
def duration(seconds: int) -> str:
    """[D-]HH:MM:SS"""
    if seconds < 0:
        return "INVALID"
    days, rest = divmod(seconds, 86400)
    clock = f"{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}"
    return f"{days}-{clock}" if days else clock


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
