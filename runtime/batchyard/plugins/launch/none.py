"""Turns images off."""

import errno

from batchyard.plugins.launch.interface import Environment, LaunchPlugin, Request, Trial

_WHY = "the cluster has images turned off"


class NoImages(LaunchPlugin):
    def probe(self, trial: Trial, scratch: str) -> str:
        return _WHY

    def command(self, request: Request, argv: list[bytes], environment: Environment) -> list[bytes]:
        raise OSError(errno.ENOTSUP, _WHY)
