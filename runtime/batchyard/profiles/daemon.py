"""Runs a merger, with its metrics port."""

import argparse

from batchyard.profiles.cluster_merger import ClusterMerger
from batchyard.profiles.merger import FolderMerger
from batchyard.transport.daemon import ConfigurationError
from batchyard.transport.locator import Locator
from batchyard.transport.monitor import Vitals
from batchyard.transport.tls import Credentials
from batchyard.transport.upkeep import upkeep


async def serve(options: argparse.Namespace) -> None:
    merger: ClusterMerger | FolderMerger
    credentials = locator = None
    if options.slurm:
        merger = FolderMerger(options.dir, options.settle)
    else:
        try:
            credentials, locator = Credentials(options.tls), Locator(options.dispatcher)
        except (OSError, ValueError) as error:
            raise ConfigurationError(f"the merger cannot start: {error}") from error
        merger = ClusterMerger(options.dir, credentials, locator)
    vitals = Vitals(merger.measures, merger.alive, lambda: merger.ready)
    async with upkeep(options.metrics, vitals, credentials, locator):
        await merger.run()
