"""Turns images off, and stands in for a plugin that a node cannot load."""

import errno
from collections.abc import Mapping

from batchyard.plugins.launch.interface import Environment, LaunchPlugin, Request, Trial

TURNED_OFF = "the cluster has images turned off"


class NoImages(LaunchPlugin):
    def __init__(self, options: Mapping[str, str]) -> None:
        self._reason = options.get("reason", TURNED_OFF)

    def probe(self, trial: Trial, scratch: str) -> str:
        return self._reason

    def command(self, request: Request, argv: list[bytes], environment: Environment) -> list[bytes]:
        raise OSError(errno.ENOTSUP, self._reason)
