"""`batchyard import-slurm`: prints the manifest, writes the inventory, and loads slurmdbd's accounts."""

import argparse
import os
import sys
from pathlib import Path

from batchyard.cli.errors import LaunchError
from batchyard.gateway import api_discovery, typed
from batchyard.model.printable import printable
from batchyard.moving.conf_files import ConfError
from batchyard.moving.conversion import Conversion, convert


def run(options: argparse.Namespace) -> None:
    try:
        conversion = convert(options.conf / "slurm.conf" if options.conf.is_dir() else options.conf)
    except ConfError as error:
        raise LaunchError(printable(str(error))) from None
    print(conversion.manifest_text, end="")
    _say(*conversion.notes)
    if options.inventory:
        _write_inventory(options.inventory, conversion.inventory_text)
    if options.accounts is not None:
        _load(options.accounts or os.environ.get("BATCHYARD_SLURM_DATABASE", ""), options.dir, conversion)


def _say(*lines: str) -> None:
    for line in lines:
        print(printable(line), file=sys.stderr)


def _write_inventory(path: Path, text: str) -> None:
    if path.is_file() and path.read_bytes() not in (b"", text.encode()):
        raise LaunchError(f"{path} is there already and differs; remove it, or name another file")
    path.write_text(text)
    _say(f"Wrote {path}")


def _load(url: str, folder: str | None, conversion: Conversion) -> None:
    from batchyard.moving.accounts import read_accounts
    from batchyard.rollup.errors import RollupError
    from batchyard.store.database import StoreError, UnusableStore

    socket = Path(folder or api_discovery.find_folder(), api_discovery.SOCKET)
    if not socket.exists():
        raise LaunchError(f"no cluster is up in {socket.parent.parent}; start one from the manifest first")
    try:
        request, notes = read_accounts(url, conversion)
    except (RollupError, StoreError, UnusableStore) as error:
        raise LaunchError(printable(str(error))) from None
    typed.call(socket, request)
    rows = request.roster.associations
    accounts, users = sum(not row.user for row in rows), len({row.user for row in rows if row.user})
    _say(
        *notes,
        f"Loaded {accounts:,} accounts, {users:,} users and {len(request.roster.qos):,} QOS, with usage. "
        f"Job ids go on from {request.next_job_id} or later.",
    )
