"""The gateway daemon: `python -m batchyard.gateway`."""

import argparse
import asyncio
import importlib
import logging
import os
import pkgutil
import pwd
import resource
import socket
import sys
from pathlib import Path

from batchyard import slurm
from batchyard.gateway.connection import Connection
from batchyard.gateway.nodes import Nodes
from batchyard.gateway.services import Services
from batchyard.gateway.serving import serve
from batchyard.gateway.upstream import Upstream
from batchyard.transport.daemon import ConfigurationError, daemon_parser, run_daemon
from batchyard.transport.locator import Locator
from batchyard.transport.monitor import Vitals
from batchyard.transport.tls import Credentials
from batchyard.transport.upkeep import upkeep

_BACKLOG = 4096
_IMPORTED_ON_FIRST_USE = (
    "_strptime",
    "ast",
    "concurrent.futures.thread",
    "encodings.ascii",
    "encodings.idna",
    "encodings.latin_1",
    "encodings.unicode_escape",
    "encodings.utf_8_sig",
    "unicodedata",
    "zoneinfo",
)


def _bind(path: Path, mode: int) -> socket.socket:
    """Renamed into place, and never removed: commands take a missing socket to mean a stopped cluster."""
    folder = os.open(path.parent, os.O_PATH | os.O_DIRECTORY)
    try:
        draft = f"/proc/self/fd/{folder}/.gateway.{os.urandom(4).hex()}"
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(draft)
        os.chmod(draft, mode)
        listener.listen(_BACKLOG)
        os.rename(draft, path)
    finally:
        os.close(folder)
    return listener


def _become(name: str) -> None:
    try:
        user = pwd.getpwnam(name)
    except KeyError:
        raise ConfigurationError(f"--user: there is no user {name}") from None
    # Python itself may lie in a folder that this user cannot read.
    commands = (module.name for module in pkgutil.walk_packages(slurm.__path__, f"{slurm.__name__}."))
    for module in (*_IMPORTED_ON_FIRST_USE, *commands):
        importlib.import_module(module)
    os.setgroups([])
    os.setgid(user.pw_gid)
    os.setuid(user.pw_uid)


async def _main(options: argparse.Namespace) -> None:
    owner = None if options.all_users else os.geteuid() or None
    if options.user and os.geteuid():
        raise ConfigurationError("--user needs root")
    descriptors, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        credentials = Credentials(options.tls)
        locator = Locator(options.dispatcher)
        listener = _bind(options.socket, 0o600 if owner else 0o666)
    except (OSError, ValueError) as error:
        raise ConfigurationError(f"the gateway cannot start: {error}") from None
    os.chdir("/")
    upstream = Upstream(locator, credentials)
    services = Services(upstream, Nodes(credentials), owner, descriptors // 2)
    vitals = Vitals(services.measures, ready=lambda: upstream.linked)
    async with upkeep(options.metrics, vitals, credentials, locator):
        if options.user:
            _become(options.user)
        await asyncio.get_running_loop().create_server(
            lambda: Connection(services, serve), sock=listener, backlog=_BACKLOG
        )
        logging.info("serving %s as uid %d", options.socket, os.getuid())
        try:
            await upstream.run()
        finally:
            services.stopping = True


def main() -> int:
    parser = daemon_parser("Runs the Slurm-named commands for the users of this host.")
    parser.add_argument("--socket", type=Path, required=True, help="the Unix socket to serve")
    parser.add_argument("--dispatcher", required=True, metavar="HOST:PORT,...|@FILE", help="where it listens")
    parser.add_argument("--user", help="the user to become, once the socket and certificate are open")
    parser.add_argument(
        "--all-users", action="store_true", help="serve everybody, though not started as root"
    )
    return run_daemon(_main(parser.parse_args()))


if __name__ == "__main__":
    sys.exit(main())
