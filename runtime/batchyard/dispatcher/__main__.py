"""Starts a dispatcher: it stands by until it has the term, and serves until it loses it."""

import argparse
import asyncio
import contextlib
import logging
import os
import sys
import time
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from batchyard.dispatcher.shell import Shell
from batchyard.model.manifest import BatchCluster
from batchyard.model.manifest_reader import ManifestError, read_manifest
from batchyard.model.node import Address
from batchyard.plugins.registry import PluginError
from batchyard.store.database import StoreError, UnusableStore, migrate, open_engine
from batchyard.store.term import Claimant, Deposed, resign
from batchyard.transport.daemon import ConfigurationError, daemon_parser, run_daemon
from batchyard.transport.link import listen
from batchyard.transport.locator import publish
from batchyard.transport.tls import Credentials

log = logging.getLogger(__name__)
_STANDBY_POLL_SECONDS = 0.25


def _read_manifest(path: Path) -> BatchCluster:
    try:
        return read_manifest(path.read_bytes())
    except OSError as error:
        raise ManifestError(f"cannot read the manifest: {error}") from None


async def _take_term(engine: sa.Engine) -> int:
    claimant, migrated, said = Claimant(engine), False, ""
    while True:
        try:
            if not migrated:
                migrate(engine)
                migrated = True
            if epoch := claimant.try_to_take(time.monotonic()):
                return epoch
            news = "another dispatcher is active; standing by"
        except StoreError as error:
            news = f"waiting for the store: {error}"
        if news != said:
            log.warning("%s", said := news)
        await asyncio.sleep(_STANDBY_POLL_SECONDS)


async def _serve(options: argparse.Namespace) -> None:
    read = partial(_read_manifest, options.manifest)
    read()
    credentials, engine = Credentials(options.tls), open_engine(options.database)
    epoch = await _take_term(engine)
    try:
        shell = Shell(engine, epoch, read(), read, os.getuid())
        server, address = await listen(options.listen, credentials, shell.peers.greet)

        def serving() -> None:
            log.info("serving on %s in epoch %d", address, epoch)
            if options.address_file:
                publish(options.address_file, address)

        with contextlib.closing(server):
            await shell.run(address, serving)
    finally:
        with contextlib.suppress(StoreError):
            resign(engine, epoch)
        engine.dispose()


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
    parser.add_argument("--database", required=True, help="the store's URL")
    parser.add_argument("--listen", type=Address.parse, required=True, help="HOST:PORT; 0 picks a port")
    parser.add_argument("--address-file", type=Path, help="where to publish the address once active")
    os.umask(0o077)
    # The writing thread gives up the interpreter at every row, and must get it back soon.
    sys.setswitchinterval(0.001)
    return run_daemon(_main(parser.parse_args()))


if __name__ == "__main__":
    sys.exit(main())
