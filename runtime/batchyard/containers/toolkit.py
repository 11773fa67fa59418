"""A job's plugins, made alike in the service and in each shepherd."""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import ParamSpec, TypeVar

from batchyard.containers.protocol import Plugins
from batchyard.plugins.container.interface import ContainerPlugin, Site
from batchyard.plugins.switch.facade import NodeSwitch

SLOW_CALL_SECONDS = 3

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def log_line(level: str, text: str) -> None:
    """As `logging` would write it. Shepherds do without that module, which makes every fork dearer."""
    line = f"{time.strftime('%Y-%m-%d %H:%M:%S')},{int(time.time() % 1 * 1000):03} {level} {text}\n"
    with suppress(OSError):
        os.write(2, line.encode(errors="replace"))


class Toolkit:
    def __init__(self, plugins: Plugins) -> None:
        module, _, name = plugins.container.partition(":")
        site = Site(plugins.node, plugins.folder, dict(plugins.container_options))
        self.container: ContainerPlugin = getattr(import_module(module), name)(site)
        self.switch = NodeSwitch(plugins.switches, dict(plugins.switch_options), plugins.node)
        self._debug = plugins.debug

    def call(
        self, operation: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        """Makes a container call, and logs it if it is slow or the debug flags say so."""
        if "calls" in self._debug:
            log_line("INFO", f"container call {operation.__name__}({', '.join(map(repr, args))})")
        began = time.monotonic()
        try:
            return operation(*args, **kwargs)
        finally:
            seconds = time.monotonic() - began
            if seconds > SLOW_CALL_SECONDS or "times" in self._debug:
                level = "WARNING" if seconds > SLOW_CALL_SECONDS else "INFO"
                log_line(level, f"container call {operation.__name__} took {seconds:.6f} s")


@cache
def toolkit(plugins: Plugins) -> Toolkit:
    return Toolkit(plugins)
