"""How Slurm spells sizes, durations, exit codes and resource lists."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from batchyard.model import hostlist, indexes, licenses
from batchyard.model.indexes import Indexes
from batchyard.model.resources import Totals
from batchyard.model.units import duration as duration

NULL = "(null)"
UNITS = ("", "K", "M", "G", "T", "P")
BYTES, MEBIBYTES = 0, 2
"""Positions in UNITS."""
UNCONVERTED = -1
"""In place of a target unit."""

_DEFAULT_INDEX_LENGTH = 64


@lru_cache(maxsize=1024)
def size(amount: float, unit: int, target: int | None = None) -> str:
    """Without a target, in the largest unit that loses no more than a half: 2G, 1.50G, 16000M."""
    if not int(amount):
        return "0"
    if target is not None and target != UNCONVERTED:
        amount, unit = amount * 1024.0 ** (unit - target), target
    while target is None and amount >= 1024 and not int(amount) % 512 and unit < len(UNITS) - 1:
        amount, unit = amount / 1024, unit + 1
    return f"{amount:.{0 if amount == int(amount) else 2}f}{UNITS[unit]}"


@lru_cache(maxsize=1024)
def brief_duration(seconds: int) -> str:
    """[[D-]H:]M:SS"""
    text = duration(seconds)
    return text.removeprefix("00:").removeprefix("0")


def cpu_time(seconds: float) -> str:
    """As `duration`, but MM:SS.mmm for some time under an hour."""
    if not 0 < seconds < 3600:
        return duration(int(seconds))
    milliseconds = round(seconds * 1e6) // 1000
    return f"{milliseconds // 60000:02}:{milliseconds // 1000 % 60:02}.{milliseconds % 1000:03}"


def limit(minutes: int | None, unlimited: str = "UNLIMITED") -> str:
    return duration(minutes * 60) if minutes else unlimited


def brief_limit(minutes: int | None, unlimited: str = "UNLIMITED") -> str:
    return brief_duration(minutes * 60) if minutes else unlimited


@lru_cache(maxsize=1024)
def exit_code(status: int) -> str:
    """CODE:SIGNAL"""
    return f"0:{os.WTERMSIG(status)}" if os.WIFSIGNALED(status) else f"{os.WEXITSTATUS(status)}:0"


def hosts(names: Sequence[str]) -> str:
    return hostlist.compress(names) if len(names) > 1 else "".join(names)


def ranges(numbers: Iterable[int]) -> str:
    """0-3,6"""
    return ",".join(indexes.render((run,)) for run in indexes.collect(numbers))


@lru_cache(maxsize=1024)
def tres(totals: Totals, order: str, unit: int | None = None) -> str:
    """Trackable resources. Each command has an order of its own, and leaves out what is zero."""
    amounts = {
        "cpu": totals.cpus,
        "billing": totals.billed,
        "node": totals.nodes,
        "gres/gpu": totals.gpus,
        "mem": totals.memory and size(totals.memory, MEBIBYTES, unit),
    }
    names = order.split()
    if totals.gres and "gres/gpu" in names:
        amounts |= {f"gres/{key}": count for key, count in totals.gres}
        # Accounting's order is that of the whole text, which puts a type before its resource.
        place, key = names.index("gres/gpu"), "{}" if names[-1] == "gres/gpu" else "{}="
        names[place : place + 1] = sorted((name for name in amounts if "/" in name), key=key.format)
    if totals.licenses:
        licensed = licenses.as_tres(totals.licenses)
        place = names.index("mem") if names[-1] == "node" else len(names)
        names[place:place], amounts = sorted(licensed), amounts | licensed
    return ",".join([f"{name}={amounts[name]}" for name in names if amounts[name]])


def index_length(environment: Mapping[str, str]) -> int | None:
    """SLURM_BITSTR_LEN, where it is set. 0 is no limit."""
    text = environment.get("SLURM_BITSTR_LEN")
    if text is None:
        return None
    return int(text) if text.isdecimal() and len(text) < 10 else _DEFAULT_INDEX_LENGTH


def index_list(tasks: Indexes, length: int | None) -> str:
    text = indexes.render(tasks)
    room = _DEFAULT_INDEX_LENGTH if length is None else length
    return text[: max(room - 4, 0)] + "..." if 0 < room < len(text) + 3 and ":" not in text else text
