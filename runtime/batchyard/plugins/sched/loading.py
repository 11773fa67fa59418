"""Builds the scheduler that a manifest names."""

from batchyard.model import manifest
from batchyard.plugins import registry
from batchyard.plugins.sched.interface import Scheduler


def load_scheduler(settings: manifest.Scheduler) -> Scheduler:
    try:
        scheduler: Scheduler = registry.load("sched", settings.plugin, Scheduler)(settings.options)
    except ValueError as error:
        raise registry.PluginError(
            f"the sched plugin {settings.plugin!r} has a bad option: {error}"
        ) from None
    return scheduler
