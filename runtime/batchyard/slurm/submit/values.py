"""Readers of option values, which scontrol and scancel share. Each raises ValueError."""

import re
import signal
from typing import Literal, NamedTuple, cast, get_args

from batchyard.model import indexes
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import MAX_PRIORITY, ArraySpec, Condition, Dependency, EarlySignal, MailEvent
from batchyard.model.limits import MAX_DEPENDENCIES, MAX_NUMBER, MAX_TASKS, MAX_TEXT_LENGTH
from batchyard.model.profile import SOURCES, Source
from batchyard.model.step import CpuBinding

Layout = Literal["block", "cyclic", "plane", "arbitrary"]

_NUMBER = re.compile(r"\s*([+-]?[0-9]{1,18})\s*")
_MEMORY = re.compile(r"([0-9]{1,18})(?:([KMGT])(?:i?B)?)?", re.IGNORECASE | re.ASCII)
_NODES = re.compile(r"([0-9]{1,6})(k?)(?:-([0-9]{1,6})(k?))?", re.IGNORECASE | re.ASCII)
_TARGET = re.compile(r"([0-9]{1,9})(?:_(?:([0-9]{1,9})|\*))?(?:\+([0-9]{1,9}))?")
_CONDITIONS = ("after", "afterany", "afterok", "afternotok", "aftercorr")
_MAIL_GROUPS: dict[str, tuple[MailEvent, ...]] = {
    "ALL": ("BEGIN", "END", "FAIL", "REQUEUE", "INVALID_DEPEND"),
    "NONE": (),
    "STAGE_OUT": (),
    **{event: (event,) for event in get_args(MailEvent)},
}
_BINDINGS = {
    "no": "none", "none": "none", "rank": "rank", "thread": "threads", "threads": "threads", "core": "cores",
    "cores": "cores", "socket": "sockets", "sockets": "sockets", "ldom": "ldoms", "ldoms": "ldoms",
}  # fmt: skip
_WITHIN_NODES = {"*", "block", "cyclic", "fcyclic"}
_MAX_CPU = 65536


class NotNumeric(ValueError):
    """Slurm has its own text and exit code for this."""


class Unsupported(ValueError):
    """A value that Slurm takes and this cluster does not. The text says why."""


def text(value: str) -> str:
    if len(value) > MAX_TEXT_LENGTH:
        raise Unsupported(f"it is longer than {MAX_TEXT_LENGTH} characters")
    if not value.isascii() and re.search(r"[\ud800-\udfff]", value):
        raise Unsupported("it is not UTF-8 text")
    return value


def number(value: str, least: int = 0, most: int = MAX_NUMBER) -> int:
    match = _NUMBER.fullmatch(value)
    if not match or not least <= int(match[1]) <= most:
        raise NotNumeric(f"{value[:80]!r} is not a number from {least} to {most}")
    return int(match[1])


def positive(value: str) -> int:
    return number(value, 1)


def priority(value: str) -> int:
    return MAX_PRIORITY if value.upper() == "TOP" else number(value, 0, MAX_PRIORITY)


def nice(value: str) -> int:
    return number(value, 2 - MAX_NUMBER, MAX_NUMBER - 2) if value else 100


def yes_or_no(value: str) -> bool:
    return ("no", "yes", "0", "1").index(value.lower()) % 2 == 1


def _source(word: str) -> Source:
    name = word.strip().lower()
    for source in SOURCES:
        if source == ("filesystem" if name == "lustre" else name):
            return source
    raise Unsupported(f"the types are {', '.join(SOURCES)}")


def profile_sources(value: str) -> tuple[Source, ...] | None:
    whole: dict[str, tuple[Source, ...] | None] = {"": None, "notset": None, "none": (), "all": SOURCES}
    if value.lower() in whole:
        return whole[value.lower()]
    return tuple(dict.fromkeys(map(_source, value.split(","))))


def sampling_intervals(value: str) -> tuple[tuple[Source, int], ...]:
    """A bare number is the tasks'."""
    pairs = (word.rpartition("=") for word in value.split(",") if word)
    return tuple({_source(name or "task"): number(seconds) for name, _, seconds in pairs}.items())


def mebibytes(value: str) -> int:
    match = _MEMORY.fullmatch(value)
    if not match:
        raise ValueError(value)
    kibibytes = int(match[1]) << 10 * "KMGT".index((match[2] or "M").upper())
    if kibibytes > MAX_NUMBER << 10:
        raise ValueError(value)
    return -(-kibibytes // 1024)


def node_range(value: str) -> tuple[int, int]:
    match = _NODES.fullmatch(value.strip())
    if not match or not int(match[1]):
        raise ValueError(f'"{value}" is not a valid node count')
    least = int(match[1]) * (1024 if match[2] else 1)
    most = int(match[3]) * (1024 if match[4] else 1) if match[3] else least
    if most < least:
        raise ValueError(f"Maximum node count {most} is less than minimum node count {least}")
    return least, most


def signal_number(value: str) -> int:
    known = signal.Signals.__members__.get("SIG" + value.strip().upper().removeprefix("SIG"))
    if known is None and not (value.isascii() and value.isdigit() and 0 < int(value[:9]) <= 64):
        raise ValueError(value)
    return int(known or value)


def early_signal(value: str) -> EarlySignal:
    flags, _, rest = value.rpartition(":")
    name, at, seconds = rest.partition("@")
    if flags.upper() not in ("", "B", "R", "BR", "RB") or (at and not 0 <= int(seconds) <= 65535):
        raise ValueError(value)
    return EarlySignal(signal_number(name), int(seconds) if at else 60, "B" in flags.upper())


def mail_events(value: str) -> tuple[MailEvent, ...]:
    """As in Slurm, an unknown word is passed over where there is a known one."""
    groups = [_MAIL_GROUPS[word] for word in re.split(r"[\s,]+", value.upper()) if word in _MAIL_GROUPS]
    if not groups:
        raise ValueError(value)
    return tuple(dict.fromkeys(event for group in groups for event in group))


def array(value: str) -> ArraySpec:
    """Raises RequestError."""
    members, percent, throttle = value.partition("%")
    try:
        return ArraySpec(indexes.parse(members.strip("[]")), number(throttle.rstrip("]")) if percent else 0)
    except NotNumeric:
        raise RequestError(ErrorCode.INVALID_ARRAY, f"invalid array throttle {throttle!r}") from None
    except ValueError as error:
        raise RequestError(ErrorCode.INVALID_ARRAY, str(error)) from None


def dependency(value: str) -> Dependency:
    """Raises RequestError."""

    def invalid(problem: str) -> RequestError:
        return RequestError(ErrorCode.INVALID_DEPENDENCY, problem)

    if "," in value and "?" in value:
        raise invalid("dependencies are joined by either `,` or `?`, not both")
    conditions = []
    for item in filter(None, re.split("[,?]", "" if value == "0" else value.lower())):
        if item == "singleton":
            conditions.append(Condition("singleton"))
            continue
        kind, *targets = ("afterany:" + item if item[0].isdigit() else item).split(":")
        if kind not in _CONDITIONS or not targets:
            raise invalid(f"{item[:80]!r} is not singleton, or one of {', '.join(_CONDITIONS)} with job ids")
        for target in targets:
            match = _TARGET.fullmatch(target)
            if not match or not int(match[1]):
                raise invalid(f"{target[:80]!r} in the dependency is not a job id")
            task = int(match[2]) if match[2] else None
            conditions.append(
                Condition(cast(Literal["after"], kind), int(match[1]), task, int(match[3] or 0))
            )
    if len(conditions) > MAX_DEPENDENCIES:
        raise invalid(f"a job may have at most {MAX_DEPENDENCIES} dependencies")
    return Dependency(tuple(conditions), "?" in value)


class Distribution(NamedTuple):
    layout: Layout | None = None
    plane_size: int | None = None
    pack: bool = False


def distribution(value: str) -> Distribution:
    """Over nodes. The levels below a node have nothing to spread over."""
    levels, _, packing = value.lower().partition(",")
    if levels in ("pack", "nopack") and not packing:
        levels, packing = "*", levels
    layout, *below = levels.split(":")
    if packing not in ("", "pack", "nopack") or len(below) > 2 or set(below) - _WITHIN_NODES:
        raise ValueError(value)
    if layout.startswith("plane="):
        return Distribution("plane", positive(layout.removeprefix("plane=")))
    if layout in ("*", "unknown"):
        return Distribution(pack=packing == "pack")
    if layout not in get_args(Layout):
        raise ValueError(value)
    return Distribution(cast(Layout, layout), pack=packing == "pack")


def cpu_binding(value: str) -> CpuBinding | None:
    kind, verbose = "", False
    cpus: list[tuple[int, ...]] = []
    for word in filter(None, value.lower().replace("=", ":").split(",")):
        if word.startswith(("map_cpu:", "mask_cpu:")):
            kind, _, word = word.partition(":")
        if word in ("q", "quiet", "v", "verbose"):
            verbose = word[0] == "v"
        elif word in _BINDINGS:
            kind = _BINDINGS[word]
        elif "_ldom" in word:
            raise Unsupported("nodes have no NUMA topology")
        elif kind in ("map_cpu", "mask_cpu"):
            item, star, times = word.partition("*")
            cpus += [_cpus(kind, item)] * (number(times, 1, _MAX_CPU - len(cpus)) if star else 1)
        else:
            raise ValueError(f'unrecognized --cpu-bind argument "{word}"')
    if sum(map(len, cpus)) > MAX_TASKS:
        raise Unsupported(f"it names more than {MAX_TASKS} CPUs")
    if not kind and not verbose:
        return None
    return CpuBinding(cast(Literal["none"], kind or "none"), tuple(cpus), verbose)


def _cpus(kind: str, item: str) -> tuple[int, ...]:
    if kind == "map_cpu":
        return (number(str(int(item, 16)) if item.startswith("0x") else item, 0, _MAX_CPU),)
    mask = int(item, 16)
    if mask <= 0:
        raise ValueError(f"the mask {item} has no CPU")
    return tuple(cpu for cpu, bit in enumerate(reversed(f"{mask:b}")) if bit == "1")
