"""A cluster's certificate authority. Nodes and gateways never import this; they need no more than `ssl`."""

import hashlib
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import CertificatePublicKeyTypes
from cryptography.x509.oid import NameOID

from batchyard.transport.tls import AUTHORITY_FILE, CERTIFICATE_FILE, KEY_FILE, Role, write_files

LONG_LIFETIME = timedelta(days=3650)
_AUTHORITY_LIFETIME = timedelta(days=36500)
_CLOCK_SKEW = timedelta(hours=1)
_PEM = serialization.Encoding.PEM


def new_key() -> bytes:
    key = ec.generate_private_key(ec.SECP256R1())
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def _private(key: bytes) -> ec.EllipticCurvePrivateKey:
    loaded = serialization.load_pem_private_key(key, None)
    assert isinstance(loaded, ec.EllipticCurvePrivateKey)
    return loaded


def public_key(key: bytes) -> bytes:
    """What a host sends to have it certified."""
    return _private(key).public_key().public_bytes(_PEM, serialization.PublicFormat.SubjectPublicKeyInfo)


def subject(role: Role, name: str) -> x509.Name:
    unit = x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, role)
    return x509.Name([unit, x509.NameAttribute(NameOID.COMMON_NAME, name)])


def lifetime(certificate: bytes) -> timedelta:
    loaded = x509.load_pem_x509_certificate(certificate)
    return loaded.not_valid_after_utc - loaded.not_valid_before_utc - _CLOCK_SKEW


def until_renewal(certificate: bytes) -> timedelta:
    """A certificate is renewed with a third of its lifetime left. Negative once that is due."""
    expiry = x509.load_pem_x509_certificate(certificate).not_valid_after_utc
    return expiry - lifetime(certificate) / 3 - datetime.now(UTC)


class Authority:
    """Keys and certificates are PEM. Without a certificate, it is founded on the key."""

    def __init__(self, key: bytes, certificate: bytes | None = None) -> None:
        self.key = key
        self._signer = _private(key)
        # Named after its key, so that a daemon that trusts several can tell which one signed.
        name = f"Batchyard cluster authority {hashlib.sha256(public_key(key)).hexdigest()[:16]}"
        self._name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
        if certificate:
            self._name = x509.load_pem_x509_certificate(certificate).subject
        self.certificate = certificate or self._sign(
            self._name, self._signer.public_key(), _AUTHORITY_LIFETIME
        )

    @classmethod
    def read(cls, folder: Path) -> "Authority":
        return cls((folder / KEY_FILE).read_bytes(), (folder / AUTHORITY_FILE).read_bytes())

    @classmethod
    def in_folder(cls, folder: Path) -> "Authority":
        """Founds it there if there is none."""
        if not (folder / AUTHORITY_FILE).exists():
            founded = cls(new_key())
            write_files(folder, {KEY_FILE: founded.key, AUTHORITY_FILE: founded.certificate})
        return cls.read(folder)

    def certify(self, key: bytes, role: Role, name: str, valid_for: timedelta = LONG_LIFETIME) -> bytes:
        """`key` is the holder's public one."""
        loaded = serialization.load_pem_public_key(key)
        assert isinstance(loaded, ec.EllipticCurvePublicKey)
        return self._sign(subject(role, name), loaded, valid_for)

    def renew(self, certificate: bytes) -> bytes:
        """For the same key, role and name, and as long again."""
        old = x509.load_pem_x509_certificate(certificate)
        return self._sign(old.subject, old.public_key(), lifetime(certificate))

    def credentials(self, role: Role, name: str, valid_for: timedelta = LONG_LIFETIME) -> dict[str, bytes]:
        """A new key and certificate, as the files that `Credentials` reads."""
        key = new_key()
        certificate = self.certify(public_key(key), role, name, valid_for)
        return {KEY_FILE: key, CERTIFICATE_FILE: certificate, AUTHORITY_FILE: self.certificate}

    def issue(self, folder: Path, role: Role, name: str, valid_for: timedelta = LONG_LIFETIME) -> None:
        write_files(folder, self.credentials(role, name, valid_for))

    def _sign(self, subject: x509.Name, key: CertificatePublicKeyTypes, valid_for: timedelta) -> bytes:
        now = datetime.now(UTC)
        return (
            x509.CertificateBuilder(self._name, subject, key, x509.random_serial_number())
            .not_valid_before(now - _CLOCK_SKEW)
            .not_valid_after(now + valid_for)
            .add_extension(x509.BasicConstraints(ca=subject == self._name, path_length=None), critical=True)
            .sign(self._signer, hashes.SHA256())
            .public_bytes(_PEM)
        )
