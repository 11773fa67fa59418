"""Licences: things that the whole cluster has so many of."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import lru_cache

NAME_PATTERN = r"^[A-Za-z0-9_.@+-]{1,128}$"
TRES = "license/"
"""Before its name, where it is counted beside CPUs and GPUs."""


@lru_cache(maxsize=1024)
def parse(text: str) -> Mapping[str, int]:
    """Of `NAME[:COUNT],...`. Raises ValueError."""
    counts: Counter[str] = Counter()
    for item in filter(None, map(str.strip, re.split("[,;]", text))):
        name, colon, count = item.partition(":")
        if not re.match(NAME_PATTERN, name) or (colon and not re.fullmatch("[0-9]{1,10}", count)):
            raise ValueError(f"{item[:80]!r} is not NAME or NAME:COUNT")
        counts[name] += int(count or 1)
    return counts


def as_tres(counts: Iterable[tuple[str, int]]) -> dict[str, int]:
    return {TRES + name.lower(): count for name, count in counts}


def render(counts: Mapping[str, int]) -> str:
    return ",".join(name if count == 1 else f"{name}:{count}" for name, count in counts.items())
