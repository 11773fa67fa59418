"""Finds plugins by entry point: the group is `batchyard.KIND`, and the object a class."""

import threading
from importlib.metadata import entry_points
from typing import Any


class PluginError(Exception):
    pass


_lock = threading.RLock()
_loaded: dict[tuple[str, str], type[Any]] = {}


def installed(kind: str) -> list[str]:
    return sorted(entry_points(group=f"batchyard.{kind}").names)


def load(kind: str, name: str, interface: type[Any]) -> type[Any]:
    """The plugin's class, imported once. It must have every public method that `interface` has."""
    with _lock:
        if (kind, name) not in _loaded:
            _loaded[kind, name] = _import(kind, name, interface)
        return _loaded[kind, name]


def _import(kind: str, name: str, interface: type[Any]) -> type[Any]:
    entry = next(iter(entry_points(group=f"batchyard.{kind}", name=name)), None)
    if entry is None:
        raise PluginError(f"there is no {kind} plugin {name!r}; installed: {', '.join(installed(kind))}")
    try:
        plugin: type[Any] = entry.load()
    except Exception as error:
        raise PluginError(f"the {kind} plugin {name!r} cannot be loaded: {error!r}") from error
    abstract = getattr(plugin, "__abstractmethods__", ())
    for operation, value in vars(interface).items():
        required = callable(value) and not operation.startswith("_")
        if required and (operation in abstract or not callable(getattr(plugin, operation, None))):
            raise PluginError(f"the {kind} plugin {name!r} lacks the operation {operation!r}")
    return plugin
