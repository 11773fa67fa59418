"""A host's keys. Only public keys and certificates leave it.

So each dispatcher has an authority of its own, and every daemon trusts them all.
"""

import hashlib
import os
import pwd
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

from batchyard.model.record import Record
from batchyard.transport.authority import Authority, new_key, public_key, subject, until_renewal
from batchyard.transport.tls import AUTHORITY_FILE, CERTIFICATE_FILE, KEY_FILE, Role, write_files

_NEXT_KEY_FILE = "next.key"


class Holder(Record, frozen=True):
    """A daemon, and the certificate that it should have."""

    daemon: str
    folder: str
    owner: str
    role: Role
    name: str


class Application(Record, frozen=True):
    holder: Holder
    public_key: str
    certificate: str = ""


@contextmanager
def _as_owner(folder: Path, owner: str) -> Iterator[None]:
    """Root must not follow links in a folder that a daemon can write."""
    user, uid, gid = pwd.getpwnam(owner), os.geteuid(), os.getegid()
    if not folder.exists():
        folder.mkdir(0o700, parents=True)
        os.chown(folder, user.pw_uid, user.pw_gid)
    os.setegid(user.pw_gid)
    os.seteuid(user.pw_uid)
    try:
        yield
    finally:
        os.seteuid(uid)
        os.setegid(gid)


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def authority(
    folder: str, owner: str, check: bool, step: Literal["", "announce", "adopt", "forget"] = ""
) -> dict[str, Any]:
    """Founds this dispatcher's authority if need be. `step` is one of the three that replace it."""
    root = Path(folder)
    present, following, former = root / "present", root / "next", root / "former"
    changed = bool(step) or not present.exists()
    if not check:
        with _as_owner(root, owner):
            if step == "announce":
                Authority.in_folder(following)
            elif step == "adopt" and following.exists():
                shutil.rmtree(former, ignore_errors=True)
                present.rename(former)
                following.rename(present)
            elif step == "forget" and former.exists():
                shutil.rmtree(former)
            Authority.in_folder(present)
    kept = [_read(each / AUTHORITY_FILE).decode() for each in (present, following, former)]
    return {"changed": changed, "signer": kept[0], "trusted": list(filter(None, kept))}


def _is_sound(holder: Holder, signers: list[str]) -> bool:
    folder = Path(holder.folder)
    text = _read(folder / CERTIFICATE_FILE)
    try:
        certificate, key = x509.load_pem_x509_certificate(text), public_key(_read(folder / KEY_FILE))
        issuers = {each.subject: each for each in x509.load_pem_x509_certificates("".join(signers).encode())}
        certificate.verify_directly_issued_by(issuers[certificate.issuer])
    except (ValueError, KeyError, InvalidSignature):
        return False
    return (
        certificate.subject == subject(holder.role, holder.name)
        and certificate.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo) == key
        and until_renewal(text) > timedelta()
    )


def _fingerprint(folder: Path) -> str:
    """Of what a daemon reads only when it starts."""
    key = _read(folder / KEY_FILE)
    return hashlib.sha256((key and public_key(key)) + _read(folder / AUTHORITY_FILE)).hexdigest()[:16]


def apply(
    holders: list[Holder], signers: list[str], trusted: list[str], replace: bool, check: bool
) -> dict[str, Any]:
    """Makes a new key for each daemon that needs a certificate. The old one serves until `accept`."""
    bundle = "".join(sorted(trusted)).encode()
    applications, fingerprints, changed = [], {}, False
    for holder in holders:
        folder = Path(holder.folder)
        files = {} if _read(folder / AUTHORITY_FILE) == bundle else {AUTHORITY_FILE: bundle}
        if replace or not _is_sound(holder, signers):
            files[_NEXT_KEY_FILE] = new_key()
            applications.append(Application(holder, public_key(files[_NEXT_KEY_FILE]).decode()))
        changed |= bool(files)
        if not check:
            with _as_owner(folder, holder.owner):
                write_files(folder, files)
        fingerprints[holder.daemon] = "" if _NEXT_KEY_FILE in files else _fingerprint(folder)
    return {"changed": changed, "applications": applications, "fingerprints": fingerprints}


def sign(folder: str, applications: dict[str, list[Application]], days: float) -> dict[str, Any]:
    """By host, as they came."""
    signer = Authority.read(Path(folder, "present"))

    def signed(each: Application) -> Application:
        key, holder = each.public_key, each.holder
        certificate = signer.certify(key.encode(), holder.role, holder.name, timedelta(days))
        return Application(holder, key, certificate.decode())

    return {host: list(map(signed, theirs)) for host, theirs in applications.items()}


def accept(applications: list[Application]) -> dict[str, Any]:
    fingerprints = {}
    for each in applications:
        folder = Path(each.holder.folder)
        with _as_owner(folder, each.holder.owner):
            write_files(folder, {CERTIFICATE_FILE: each.certificate.encode()})
            (folder / _NEXT_KEY_FILE).replace(folder / KEY_FILE)
            fingerprints[each.holder.daemon] = _fingerprint(folder)
    return {"fingerprints": fingerprints}
