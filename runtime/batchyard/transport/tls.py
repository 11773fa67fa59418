"""Mutual TLS. A certificate's subject gives its holder's role (OU) and name (CN), and nothing else does."""

import asyncio
import contextlib
import logging
import os
import ssl
import time
from collections.abc import Mapping
from enum import StrEnum, auto
from pathlib import Path
from typing import ClassVar

from batchyard.model.record import Record

AUTHORITY_FILE = "ca.crt"
CERTIFICATE_FILE = "tls.crt"
KEY_FILE = "tls.key"
_COMPLAINT_SECONDS = 10

log = logging.getLogger(__name__)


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


class _Accepting(ssl.SSLObject):
    """Logs a failed handshake, which event loops pass over in silence. Whoever failed will soon try again."""

    _quiet_until: ClassVar[dict[str, float]] = {}

    def do_handshake(self) -> None:
        try:
            super().do_handshake()
        except (ssl.SSLWantReadError, ssl.SSLWantWriteError):
            raise
        except ssl.SSLError as error:
            cause = getattr(error, "verify_message", None) or error.reason
            if time.monotonic() >= self._quiet_until.get(cause, 0):
                self._quiet_until[cause] = time.monotonic() + _COMPLAINT_SECONDS
                log.warning("refused a connection without a valid certificate of this cluster: %s", cause)
            raise


class Credentials:
    """From a folder's three files, or their contents.

    The key is read once and the folder is held open, so a daemon may drop its privileges and still take up
    a renewed certificate.
    """

    def __init__(self, source: Path | Mapping[str, bytes]) -> None:
        self.folder: Path | None = None
        if isinstance(source, Path):
            self.folder = Path(f"/proc/self/fd/{os.open(source, os.O_PATH | os.O_DIRECTORY)}")
            source = {
                name: (source / name).read_bytes() for name in (AUTHORITY_FILE, CERTIFICATE_FILE, KEY_FILE)
            }
        self._key = source[KEY_FILE]
        self.client = _context(ssl.PROTOCOL_TLS_CLIENT, source[AUTHORITY_FILE])
        self.server = _context(ssl.PROTOCOL_TLS_SERVER, source[AUTHORITY_FILE])
        self.server.num_tickets, self.server.sslobject_class = 0, _Accepting
        self.use(source[CERTIFICATE_FILE])

    def use(self, certificate: bytes) -> None:
        """For links made from now on. Raises OSError, changing nothing, if it is not for this key."""
        # OpenSSL takes a key only from a file.
        with open(os.memfd_create("credentials"), "wb", buffering=0) as file:
            file.write(certificate + self._key)
            for context in ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), self.client, self.server:
                context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
        self.certificate = certificate

    def keep(self, certificate: bytes) -> None:
        """Uses it, and writes it to the folder for the next start, unless a new key awaits that."""
        self.use(certificate)
        if self.folder and (self.folder / KEY_FILE).read_bytes() == self._key:
            write_files(self.folder, {CERTIFICATE_FILE: certificate})

    def reload(self) -> None:
        """Takes up a certificate that something else has renewed in the folder."""
        with contextlib.suppress(OSError):
            if self.folder and (found := (self.folder / CERTIFICATE_FILE).read_bytes()) != self.certificate:
                self.use(found)


def _context(protocol: int, authority: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(protocol)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    # Addresses come and go; links check the role and the name instead.
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(cadata=authority.decode())
    return context


def write_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Privately, each whole or not at all, and in order."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name, content in files.items():
        draft = folder / f"{name}.new"
        with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(folder / name)


def peer_of(transport: asyncio.BaseTransport) -> Peer:
    subject = dict(pair for name in transport.get_extra_info("peercert")["subject"] for pair in name)
    return Peer(Role(subject["organizationalUnitName"]), subject["commonName"])


def certificate_of(transport: asyncio.BaseTransport) -> bytes:
    return ssl.DER_cert_to_PEM_cert(transport.get_extra_info("ssl_object").getpeercert(True)).encode()
