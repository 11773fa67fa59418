"""Requests, jobs and manifests as the flat names and values of an audit entry, less all that is private."""

import hmac
import re
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import msgspec

from batchyard.model.audit import Value

_PRIVATE = re.compile(
    r"script$|environment|inheritance|launch|secret|password|token|credential", re.IGNORECASE
)
_PRIVATE_SETTINGS = re.compile(r"(^|\.)(source|options|template)(\.|$)")
_MAX_LENGTH = 4096
_MAX_FIELDS = 500

Fields = dict[str, Value]


def fields(record: object, *left_out: str) -> Fields:
    """Those that differ from their defaults. Bytes, which scripts and environments are, never appear."""
    leaves = _leaves("", record, left_out)
    shown = ((name, _short(value)) for name, value in leaves if not _PRIVATE.search(name))
    return dict(islice(shown, _MAX_FIELDS))


def settings(spec: object, key: bytes) -> Fields:
    """Of source code, plugins' options and pod templates, only a keyed digest that shows a change."""

    def shown(name: str, value: Value) -> Value:
        if _PRIVATE.search(name) or _PRIVATE_SETTINGS.search(name):
            return f"hidden:{hmac.digest(key, f'audit {name}={value}'.encode(), 'sha256').hex()[:8]}"
        return _short(value)

    return {name: shown(name, value) for name, value in _leaves("", spec)}


def differences(old: Mapping[str, Value], new: Mapping[str, Value]) -> dict[str, tuple[Value, Value]]:
    return {name: (old.get(name), new.get(name)) for name in {**old, **new} if old.get(name) != new.get(name)}


def _short(value: Value) -> Value:
    return value[:_MAX_LENGTH] + "..." if isinstance(value, str) and len(value) > _MAX_LENGTH else value


def _leaves(path: str, value: Any, left_out: tuple[str, ...] = ()) -> Iterator[tuple[str, Value]]:
    if isinstance(value, msgspec.Struct):
        # The fields that are left out may be long, so they are dropped before they are converted.
        value = msgspec.structs.replace(value, **{name: None for name in left_out if hasattr(value, name)})
        value = msgspec.to_builtins(value, builtin_types=(bytes,), str_keys=True)
    if isinstance(value, list | tuple):
        if all(isinstance(item, str | int | float) for item in value):
            value = ",".join(map(str, value))
        else:
            value = {_label(item, place): item for place, item in enumerate(value)}
    if isinstance(value, dict):
        for name, item in value.items():
            if name not in left_out:
                yield from _leaves(f"{path}.{name}" if path else name, item)
    elif not isinstance(value, bytes):
        yield path, value


def _label(item: object, place: int) -> str:
    return str(item.get("name", place) if isinstance(item, dict) else place)
