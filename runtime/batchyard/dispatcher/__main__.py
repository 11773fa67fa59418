"""Starts a dispatcher: it stands by until it has the term, and serves until it loses it."""

# ruff: noqa: E402
import gc

gc.set_threshold(50_000)  # collecting during the imports would add a fifth to a restart

import argparse
import asyncio
import contextlib
import logging
import os
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from batchyard.dispatcher.renewals import Renewer
from batchyard.dispatcher.shell import Shell
from batchyard.model.manifest import BatchCluster
from batchyard.model.manifest_reader import ManifestError, read_manifest
from batchyard.model.node import Address
from batchyard.plugins.registry import PluginError
from batchyard.store.database import StoreError, UnusableStore, migrate, open_engine
from batchyard.store.term import Claimant, Deposed, resign
from batchyard.transport.daemon import ConfigurationError, daemon_parser, run_daemon
from batchyard.transport.link import Handler, Link, listen
from batchyard.transport.locator import publish
from batchyard.transport.monitor import Measure, Vitals
from batchyard.transport.tls import Credentials
from batchyard.transport.upkeep import upkeep

log = logging.getLogger(__name__)
_STANDBY_POLL_SECONDS = 0.25


def _read_manifest(path: Path, given: bytes | None = None) -> BatchCluster:
    try:
        return read_manifest(given or path.read_bytes())
    except OSError as error:
        raise ManifestError(f"cannot read the manifest: {error}") from None


async def _take_term(engine: sa.Engine, cluster: str) -> int:
    claimant, migrated, said = Claimant(engine, cluster), False, ""
    while True:
        try:
            if not migrated:
                await asyncio.to_thread(migrate, engine)
                migrated = True
            if epoch := await asyncio.to_thread(claimant.try_to_take, time.monotonic()):
                return epoch
            news = "another dispatcher is active; standing by"
        except StoreError as error:
            news = f"waiting for the store: {error}"
        if news != said:
            log.warning("%s", said := news)
        await asyncio.sleep(_STANDBY_POLL_SECONDS)


async def _serve(options: argparse.Namespace) -> None:
    read = partial(_read_manifest, options.manifest)
    cluster = read().metadata.name
    try:
        credentials, renewer = Credentials(options.tls), Renewer(options.authority)
    except OSError as error:
        raise ConfigurationError(f"cannot read the dispatcher's keys: {error}") from None
    engine, vitals, active = open_engine(options.database), Vitals(), asyncio.Event()
    activity = partial(Measure, "dispatcher_active", "Whether this dispatcher has the term.")
    vitals.measures, vitals.ready = lambda: [activity(0)], active.is_set
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(engine.dispose)
        stack.callback(asyncio.create_task(renewer.renew_own(credentials)).cancel)
        await stack.enter_async_context(upkeep(options.metrics, vitals, credentials))
        epoch = await _take_term(engine, cluster)
        stack.callback(_resign, engine, epoch)
        shell = Shell(engine, epoch, read(), read, os.getuid())
        vitals.measures, vitals.alive = lambda: [activity(1), *shell.measures()], shell.alive

        def greet(link: Link[Any]) -> Handler[Any] | None:
            return (
                renewer.serve(link, shell.is_member) if link.purpose == "renewal" else shell.peers.greet(link)
            )

        def serving() -> None:
            log.info("serving on %s in epoch %d", address, epoch)
            active.set()
            if options.address_file:
                publish(options.address_file, address)

        server, address = await listen(options.listen, credentials, greet)
        stack.callback(server.close)
        await shell.run(address, serving)


def _resign(engine: sa.Engine, epoch: int) -> None:
    with contextlib.suppress(StoreError):
        resign(engine, epoch)


async def _main(options: argparse.Namespace) -> None:
    try:
        await _serve(options)
    except (ManifestError, PluginError, UnusableStore) as error:
        raise ConfigurationError(str(error)) from None
    except Deposed:
        log.error("another dispatcher has taken over; stopping")


def main() -> int:
    parser = daemon_parser("The Batchyard dispatcher.")
    parser.add_argument("--manifest", type=Path, required=True, help="the BatchCluster manifest")
    url = os.environ.pop("BATCHYARD_DATABASE", None)
    parser.add_argument(
        "--database", default=url, required=not url, help="the store's URL, or BATCHYARD_DATABASE"
    )
    parser.add_argument("--authority", type=Path, help="the authority's folder, to renew certificates with")
    parser.add_argument("--listen", type=Address.parse, required=True, help="HOST:PORT; 0 picks a port")
    parser.add_argument("--address-file", type=Path, help="where to publish the address once active")
    os.umask(0o077)
    # The writing thread gives up the interpreter at every row, and must get it back soon.
    sys.setswitchinterval(0.001)
    return run_daemon(_main(parser.parse_args()))


if __name__ == "__main__":
    sys.exit(main())
