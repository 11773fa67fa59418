"""What the fields of a `sacct -P` row mean. A bad one raises ValueError, with a text for the user."""

import re
from collections.abc import Mapping
from datetime import datetime, tzinfo
from functools import lru_cache
from itertools import product
from zlib import crc32

from batchyard.model import indexes
from batchyard.model.usage import ROOT, Run, RunStep, amounts
from batchyard.store.usage.own import Key

Fields = Mapping[str, str]
"""By name in lower case."""

_JOB_ID = re.compile(r"(\d{1,10})(?:[_+](\d{1,7})|_\[([^\]]*)\])?(?:\.(.+))?", re.ASCII)
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?", re.ASCII)
_DURATION = re.compile(r"(?:(?:(\d{1,6})-)?(\d{1,6}):)?(\d{1,6}):(\d\d(?:\.\d+)?)", re.ASCII)
_AMOUNT = re.compile(r"(\d{1,20}(?:\.\d+)?)([KMGTP]?)", re.ASCII | re.IGNORECASE)
_STATES = re.compile(r"[A-Z_]+(?: BY \d+)?")
_UNSET = frozenset(("", "unknown", "none", "none assigned", "unlimited", "partition_limit", "invalid"))
_YEARS = range(315532800, 7258118400)  # 1980 to 2199
_LARGEST = 2**40
_LONGEST_SECONDS = 20 * 366 * 86400


def _given(row: Fields, *names: str) -> tuple[str, str]:
    """The first of these fields that has a value, and that value."""
    for name in names:
        if (text := row.get(name)) and text.lower() not in _UNSET:
            return name, text
    return "", ""


def _number(row: Fields, *names: str) -> int:
    name, text = _given(row, *names)
    if (number := _amount(name, text) if text else 0) >= 2**63:
        raise ValueError(f"{name} is too large")
    return number


@lru_cache(maxsize=4096)
def _amount(name: str, text: str, unit: int = 0) -> int:
    """`unit` is the power of 1024 of the result, and of a number without a suffix."""
    match = _AMOUNT.fullmatch(text)
    if not match or ("." in text and not match[2]):
        raise ValueError(f"{name} is {text!r}, not a whole number")
    power = "KMGTP".index(match[2].upper()) + 1 if match[2] else unit
    return round(float(match[1]) * 1024.0 ** (power - unit))


@lru_cache(maxsize=4096)
def read_tres(text: str) -> str:
    counts = {}
    for item in filter(None, map(str.strip, text.lower().split(","))):
        name, equals, count = map(str.strip, item.partition("="))
        if not (name and equals):
            raise ValueError(f"{text!r} is not a list such as cpu=4,mem=16G")
        counts[name] = _amount(name, count.upper(), 2 if name == "mem" or name.startswith("bb/") else 0)
        if counts[name] > _LARGEST and name != "energy":
            raise ValueError(f"{item} is too large")
    return ",".join(f"{name}={count}" for name, count in sorted(counts.items()) if 0 < count < 2**63)


def _seconds(row: Fields, name: str, raw_unit: int = 1) -> float | None:
    found, text = _given(row, f"{name}raw", name)
    if found != name:
        return _number(row, found) * raw_unit if found else None
    if not (match := _DURATION.fullmatch(text)):
        raise ValueError(f"{name} is {text!r}, not a duration such as 1-02:03:04")
    days, hours, minutes, seconds = map(float, match.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _readings(row: Fields, name: str, zone: tzinfo | None) -> tuple[int, ...]:
    """Two in the hour that a clock change repeats."""
    text = _given(row, name)[1]
    try:
        if not text:
            return (0,)
        if text.isdecimal() and int(text) in _YEARS:
            return (int(text),)
        if _TIME.fullmatch(text.upper()):
            moment = datetime.fromisoformat(text.upper())
            moment = moment.replace(tzinfo=moment.tzinfo or zone)
            first, second = int(moment.timestamp()), int(moment.replace(fold=1).timestamp())
            if second < first:
                raise LookupError
            if first in _YEARS:
                return (first,) if first == second else (first, second)
    except LookupError:
        raise ValueError(
            f"{name} is {text}, which a clock change skipped; set TZ as it was for sacct"
        ) from None
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"{name} is {text!r}, not a time such as 2030-01-31T18:00:00 or Unix seconds")


def _times(row: Fields, zone: tzinfo | None, length: int | None) -> tuple[int, ...]:
    """Submit, eligible, start and end. Where they are ambiguous, their order and the job's length decide."""
    choices = list(product(*(_readings(row, name, zone) for name in ("submit", "eligible", "start", "end"))))

    def oddity(times: tuple[int, ...]) -> tuple[bool, bool]:
        known = list(filter(None, times))
        return bool(times[2] and times[3]) and length not in (None, times[3] - times[2]), known != sorted(
            known
        )

    return choices[0] if len(choices) == 1 else min(choices, key=oddity)


def _state(row: Fields, started: int, ended: int) -> str:
    text = row.get("state", "").upper() or ("COMPLETED" if ended else "RUNNING" if started else "PENDING")
    if not _STATES.fullmatch(text):
        raise ValueError(f"state is {row['state']!r}, not one such as COMPLETED")
    return text.replace(" BY ", " by ")


def _tres(row: Fields, field: str, cpus: tuple[str, ...], nodes: tuple[str, ...]) -> str:
    return read_tres(row.get(field) or f"cpu={_number(row, *cpus)},node={_number(row, *nodes)}")


def read_row(row: Fields, zone: tzinfo | None) -> tuple[Key, Run] | tuple[str, RunStep]:
    """A step comes with its job's label."""
    name, label = _given(row, "jobid", "jobidraw")
    if not (match := _JOB_ID.fullmatch(label)):
        raise ValueError(f"{name or 'jobid'} is {label!r}, not an id such as 12, 12_3 or 12.batch")
    family, (task, group, step) = int(match[1]), match.groups()[1:]
    elapsed, suspended = _seconds(row, "elapsed"), _seconds(row, "suspended")
    length = None if elapsed is None else int(elapsed + (suspended or 0))
    submitted, eligible, started, ended = _times(row, zone, length)
    if "end" not in row and started and row.get("state", "").upper() not in ("RUNNING", "SUSPENDED"):
        ended = started + (length or 0)
    if ended and ended < started:
        raise ValueError(f"it ends ({row['end']}) before it starts ({row['start']})")
    if started and ended and elapsed and elapsed > ended - started + 1:
        raise ValueError("elapsed is longer than from start to end; set TZ as it was for sacct")
    if (length or 0) > _LONGEST_SECONDS:
        raise ValueError("elapsed is more than twenty years")
    state, nodes = _state(row, started, ended), _given(row, "nodelist")[1]
    held = _tres(row, "alloctres", ("alloccpus", "ncpus"), ("allocnodes", "nnodes"))
    exit_code, title = row.get("exitcode") or "0:0", row.get("jobname", "")
    if step:
        cpu = _seconds(row, "usercpu") or 0, _seconds(row, "systemcpu") or 0
        return label.partition(".")[0], RunStep(
            step, title, state, exit_code, started, ended, int(suspended or 0), nodes, _number(row, "ntasks"),
            held, *cpu, _number(row, "maxrss"),
        )  # fmt: skip
    if started == ended and row.get("nodelist", "").lower() == "none assigned":
        started = 0  # sacct gives a job that never ran its end as its start
    if started and not held and ended != started:
        raise ValueError("it ran, but has no alloctres or ncpus")
    if not (submitted := submitted or eligible or started or ended):
        raise ValueError("it has no submit or start time")
    if "eligible" not in row or (started and not eligible):
        eligible = submitted
    asked = _tres(row, "reqtres", ("reqcpus", "ncpus", "alloccpus"), ("reqnodes", "nnodes"))
    cpus = _number(row, "reqcpus") or amounts(asked).get("cpu") or amounts(held).get("cpu", 0)
    # Elapsed leaves suspensions out. When they were is not in a dump, so they are put last.
    until = ended or (started and started + (length or 0))
    paused = (
        int(suspended or 0) if elapsed is None or suspended is not None else until - started - int(elapsed)
    )
    user = _given(row, "user", "uid")[1]
    run = Run(
        _number(row, "jobidraw") or family, family, label, title, user,
        _number(row, "uid") if row.get("uid") else -1, _number(row, "gid") if row.get("gid") else -1,
        row.get("account") or ROOT, row.get("wckey", ""), row.get("partition", ""), row.get("qos", ""),
        state, exit_code, submitted, eligible, started, ended, int(_seconds(row, "timelimit", 60) or 0) // 60,
        nodes, held if started else "", asked, cpus * _waiting_tasks(group), row.get("workdir", ""),
        reservation_name=row.get("reservation", ""), group=row.get("group", ""),
        suspensions=((until - paused, until),) if started and paused > 0 else (),
        seen=0 if ended else until or submitted, priority=_number(row, "priority"),
    )  # fmt: skip
    member = 2**24 + crc32(group.encode()) % 2**24 if group else int(task) + 1 if task else 0
    return ((family << 25) + member, submitted), run


def _waiting_tasks(group: str | None) -> int:
    """sacct cuts a long list short, and the rest are not counted."""
    listed = (group or "").partition("%")[0]
    listed = listed.rpartition(",")[0] if listed.endswith("...") else listed
    return indexes.count(indexes.parse(listed)) if listed else 1
