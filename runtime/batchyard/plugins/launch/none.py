"""Turns images off."""

import errno

from batchyard.plugins.launch.interface import Environment, LaunchPlugin, Request, Trial

TURNED_OFF = "the cluster has images turned off"


class NoImages(LaunchPlugin):
    def probe(self, trial: Trial, scratch: str) -> str:
        return TURNED_OFF

    def command(self, request: Request, argv: list[bytes], environment: Environment) -> list[bytes]:
        raise OSError(errno.ENOTSUP, TURNED_OFF)
