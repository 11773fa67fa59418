"""Whether this node can run users' images, which only trying one can tell."""

import os
from collections.abc import Callable
from functools import partial

from batchyard.containers.checkup import Checkup
from batchyard.plugins.launch.interface import LaunchPlugin

_INTERVAL_SECONDS = 600
_RETRY_SECONDS = 60
_TIMEOUT_SECONDS = 30
_NOBODY = 65534


class ImageProbe(Checkup):
    def __init__(self, spool: str, changed: Callable[[], None]) -> None:
        super().__init__("the trial of an image", changed)
        self._folder = f"{spool}/image-trial"

    @property
    def problem(self) -> str:
        return self.finding.problem if self.finding else ""

    def follow(self, plugin: LaunchPlugin) -> None:
        interval = _RETRY_SECONDS if self.problem else _INTERVAL_SECONDS
        self.tick(partial(self._try, plugin), interval, _TIMEOUT_SECONDS)

    def _try(self, plugin: LaunchPlugin) -> str:
        os.makedirs(self._folder, exist_ok=True)
        if os.geteuid():
            return plugin.probe(self.command, self._folder)
        os.chown(self._folder, _NOBODY, _NOBODY)
        return plugin.probe(partial(self.command, user=_NOBODY, group=_NOBODY, extra_groups=[]), self._folder)
