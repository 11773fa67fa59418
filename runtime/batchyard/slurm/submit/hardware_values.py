"""Readers of the options for GPUs, other generic resources, sockets and switches. Each raises ValueError."""

import re

from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.gres import GRES_PATTERN, is_gpu
from batchyard.model.limits import MAX_AMOUNT, MAX_NUMBER
from batchyard.model.step import GpuBinding
from batchyard.model.units import parse_seconds
from batchyard.slurm.submit.values import NotNumeric, number, positive, text

_COUNT = re.compile(r"([0-9]{1,18})(?:([KMGTP])(?:i?B)?)?", re.IGNORECASE | re.ASCII)
_KEY = re.compile(f"{GRES_PATTERN}(:{GRES_PATTERN})?")
_MAX_GPUS = 1024
_MAX_BOUND_TASKS = 4096


def gres(value: str) -> dict[str, int]:
    """Counts by `name` or `name:type`. Of two for one key, the later holds. Raises RequestError."""
    if value.lower() == "none":
        return {"gpu": 0}
    amounts = {}
    for item in filter(None, map(str.strip, text(value).split(","))):
        key, count = re.sub("^gres[:/]", "", item), 1
        name, _, last = key.replace("=", ":").rpartition(":")
        if name and (match := _COUNT.fullmatch(last)):
            key, count = name, int(match[1]) << 10 * " KMGTP".index((match[2] or " ").upper())
        if not _KEY.fullmatch(key):
            raise RequestError(ErrorCode.INVALID_GRES, f"{item[:80]!r} is not NAME[:TYPE][:COUNT]")
        if count > (MAX_NUMBER >> 10 if is_gpu(key) else MAX_AMOUNT):
            raise RequestError(ErrorCode.INVALID_GRES, f"the count of {key} is too large")
        amounts[key] = count
    return amounts


def gpus(value: str) -> dict[str, int]:
    """`[TYPE:]COUNT,...`, read as `gres` reads the same with `gpu:` in front."""
    if value.startswith("-"):
        raise NotNumeric(value)
    return gres(",".join(f"gpu:{item.strip()}" for item in value.split(",") if item))


def gpu_binding(value: str) -> GpuBinding | None:
    kind, _, rest = re.sub("^verbose,?", "", value.lower()).partition(":")
    if kind in ("", "closest", "none") and not rest:
        return GpuBinding() if kind else None
    if kind == "single":
        return GpuBinding(tasks_per_gpu=number(rest, 1, _MAX_BOUND_TASKS))
    if kind == "per_task":
        return GpuBinding(per_task=number(rest, 1, _MAX_GPUS))
    if kind not in ("map_gpu", "mask_gpu"):
        raise ValueError(value)
    lists: list[tuple[int, ...]] = []
    for word in text(rest).split(","):
        item, star, times = word.partition("*")
        code = int(item, 16 if kind == "mask_gpu" or item.startswith("0x") else 10)
        if not (0 <= code < _MAX_GPUS if kind == "map_gpu" else 0 < code < 1 << 64):
            raise ValueError(value)
        gpus = (code,) if kind == "map_gpu" else tuple(gpu for gpu in range(64) if code >> gpu & 1)
        lists += [gpus] * (number(times, 1, _MAX_BOUND_TASKS - len(lists)) if star else 1)
    return GpuBinding(lists=tuple(lists))


def switches(value: str) -> tuple[int, int | None]:
    """The count, and the seconds to wait."""
    count, at, wait = value.partition("@")
    return positive(count), parse_seconds(wait) if at else None


def at_least(value: str) -> int | None:
    """A count of sockets or cores. The top of a range is passed over, as in Slurm."""
    return None if value in ("*", "") else positive(value.partition("-")[0])


def threads(value: str) -> str:
    at_least(value)
    return value


def node_shape(value: str) -> tuple[int | None, int | None]:
    """The sockets and cores of `S[:C[:T]]`."""
    sockets, _, rest = value.partition(":")
    cores, _, rest = rest.partition(":")
    threads(rest)
    return at_least(sockets), at_least(cores)
