"""Mutual TLS. A certificate's subject gives its holder's role (OU) and name (CN), and nothing else does."""

import asyncio
import ssl
from enum import StrEnum, auto
from pathlib import Path

from batchyard.model.record import Record

AUTHORITY_FILE = "ca.crt"
CERTIFICATE_FILE = "tls.crt"
KEY_FILE = "tls.key"


class Role(StrEnum):
    DISPATCHER = auto()
    ADMIN = auto()
    """A gateway that speaks for anyone, administrators included."""
    LOGIN = auto()
    """A gateway that speaks for ordinary users."""
    NODE = auto()
    """A container service, or a gateway that speaks for users with a job on that node."""


class Peer(Record, frozen=True):
    role: Role
    name: str


class Credentials:
    """Reads a folder's three files at once, so that a daemon may drop its privileges afterwards."""

    def __init__(self, folder: Path) -> None:
        self.client = _context(ssl.PROTOCOL_TLS_CLIENT, folder)
        self.server = _context(ssl.PROTOCOL_TLS_SERVER, folder)
        self.server.num_tickets = 0


def _context(protocol: int, folder: Path) -> ssl.SSLContext:
    context = ssl.SSLContext(protocol)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    # Addresses come and go; links check the role and the name instead.
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(folder / AUTHORITY_FILE)
    context.load_cert_chain(folder / CERTIFICATE_FILE, folder / KEY_FILE)
    return context


def peer_of(transport: asyncio.BaseTransport) -> Peer:
    subject = dict(pair for name in transport.get_extra_info("peercert")["subject"] for pair in name)
    return Peer(Role(subject["organizationalUnitName"]), subject["commonName"])
