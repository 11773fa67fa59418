"""Slurm's ways of writing values, and the manifest's sections that they are put into."""

import re
from collections.abc import Callable
from typing import Any

import msgspec

from batchyard.model.policy import tres_name
from batchyard.model.section import NAME_PATTERN, Section
from batchyard.model.units import parse_minutes
from batchyard.moving.conf_files import Settings

ENDLESS = ("infinite", "unlimited", "-1")
_COUNT = re.compile(r"([0-9]{1,18})([kmgtp]?)", re.IGNORECASE)
_TRUTHS = dict.fromkeys(("yes", "true", "up", "1"), True) | dict.fromkeys(("no", "false", "down", "0"), False)


def count(text: str) -> int:
    if not (found := _COUNT.fullmatch(text)):
        raise ValueError("expected a whole number")
    return int(found[1]) << 10 * "_KMGTP".index(found[2].upper() or "_")


def is_count(text: str) -> bool:
    return bool(_COUNT.fullmatch(text))


def limit(text: str) -> int | None:
    return None if text.lower() in ENDLESS else count(text)


def truth(text: str) -> bool:
    if text.lower() not in _TRUTHS:
        raise ValueError("expected YES or NO")
    return _TRUTHS[text.lower()]


def memory(text: str) -> str | None:
    """To Slurm, 0 sets none."""
    return quantity(mebibytes) if (mebibytes := limit(text)) else None


def quantity(mebibytes: int) -> str:
    return f"{mebibytes}Mi" if mebibytes % 1024 else f"{mebibytes // 1024}Gi"


def time(text: str) -> str | int | None:
    """As it was written, or None if it is endless."""
    if not parse_minutes(text):
        return None
    return int(text) if text.isdigit() else text


def name(text: str) -> str:
    if not re.fullmatch(NAME_PATTERN, text):
        raise ValueError(f"{text[:80]!r} is not a name of up to 63 letters, digits, `_`, `.` and `-`")
    return text


def plugin(text: str) -> str:
    """`tree`, of `topology/tree`."""
    return text.rpartition("/")[2].lower()


def as_written(text: str) -> dict[str, str]:
    """Of `flag,key=value`."""
    pairs = (item.partition("=") for item in text.split(",") if item.strip())
    return {key.strip(): value.strip() for key, _, value in pairs}


def assignments(text: str) -> dict[str, str]:
    return {key.lower(): value for key, value in as_written(text).items()}


def tres_weights(settings: Settings, key: str) -> dict[str, str]:
    """Without those of what nothing here counts, such as `fs/disk`."""
    weights = as_written(settings.text(key))
    for each in list(weights):
        try:
            tres_name(each)
        except ValueError:
            settings.note(key, f"not carried over: {each[:80]}")
            del weights[each]
    return weights


class Part:
    """Fills one section of the manifest. A value that the section cannot hold is noted and left out."""

    def __init__(self, settings: Settings, section: type[Section], **fields: Any) -> None:
        self.settings, self.fields = settings, fields
        self._known = {each.encode_name: each for each in msgspec.structs.fields(section)}

    def carry(self, keys: str, field: str, read: Callable[[str], object] = count) -> None:
        self.put(keys, field, self.settings.get(keys, read))

    def put(self, keys: str, field: str, value: object) -> None:
        if value is None:
            return
        try:
            if msgspec.convert(value, self._known[field].type) != self._known[field].default:
                self.fields[field] = value
        except msgspec.ValidationError:
            self.settings.note(keys, f"not carried over, since `{field}` cannot have this value")
