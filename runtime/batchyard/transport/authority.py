"""A cluster's certificate authority. Only launchers import this; daemons need no more than `ssl`."""

import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from batchyard.transport.tls import AUTHORITY_FILE, CERTIFICATE_FILE, KEY_FILE, Role

_LIFETIME = timedelta(days=3650)
_CLOCK_SKEW = timedelta(days=1)
_PEM = serialization.Encoding.PEM


class Authority:
    """Opens the authority in a folder, and founds it there if there is none."""

    def __init__(self, folder: Path) -> None:
        if not (folder / AUTHORITY_FILE).exists():
            key = ec.generate_private_key(ec.SECP256R1())
            name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "Batchyard cluster authority")])
            certificate = _sign(name, key, name, key)
            _write(folder, key, certificate, certificate)
        loaded = serialization.load_pem_private_key((folder / KEY_FILE).read_bytes(), None)
        assert isinstance(loaded, ec.EllipticCurvePrivateKey)
        self._key = loaded
        self._certificate = x509.load_pem_x509_certificate((folder / AUTHORITY_FILE).read_bytes())

    def issue(self, folder: Path, role: Role, name: str) -> None:
        """Writes a new key and certificate, as `Credentials` reads them."""
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name(
            [
                x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, role),
                x509.NameAttribute(NameOID.COMMON_NAME, name),
            ]
        )
        _write(folder, key, _sign(subject, key, self._certificate.subject, self._key), self._certificate)


def _sign(
    subject: x509.Name, key: ec.EllipticCurvePrivateKey, issuer: x509.Name, signer: ec.EllipticCurvePrivateKey
) -> x509.Certificate:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + _LIFETIME)
        .add_extension(x509.BasicConstraints(ca=key is signer, path_length=None), critical=True)
        .sign(signer, hashes.SHA256())
    )


def _write(
    folder: Path, key: ec.EllipticCurvePrivateKey, certificate: x509.Certificate, authority: x509.Certificate
) -> None:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    files = {
        KEY_FILE: key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
        CERTIFICATE_FILE: certificate.public_bytes(_PEM),
        AUTHORITY_FILE: authority.public_bytes(_PEM),  # last, since its presence marks the folder as whole
    }
    for name, content in files.items():
        draft = folder / f"{name}.new"
        with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(folder / name)
