"""How the Ansible roles certify a host, and replace an authority without a moment of distrust."""

import getpass
import ssl
from contextlib import suppress

import pytest

from batchyard.cli.site import keys
from batchyard.transport.authority import Authority
from batchyard.transport.tls import Credentials, Role

OWNER = getpass.getuser()


@pytest.fixture
def certify(tmp_path):
    """One run of the role on one daemon, with the first of two dispatchers signing."""

    def run(name, step="", *, role=Role.NODE, signer="a", days=90, check=False):
        order = sorted("ab", key=lambda each: each != signer)
        found = [keys.authority(str(tmp_path / each), OWNER, False, step) for each in order]
        holder = keys.Holder("containers", str(tmp_path / name), OWNER, role, name)
        trusted = [certificate for each in found for certificate in each["trusted"]]
        applied = keys.apply([holder], [each["signer"] for each in found], trusted, False, check)
        if not check:
            keys.accept(keys.sign(str(tmp_path / signer), {name: applied["applications"]}, days)[name])
        return applied["changed"]

    return run


def shake_hands(client, server):
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    ends = client.client.wrap_bio(back, there), server.server.wrap_bio(there, back, server_side=True)
    for end in ends * 2:
        with suppress(ssl.SSLWantReadError):
            end.do_handshake()
    return all(end.getpeercert() for end in ends)


def test_daemons_certified_by_different_dispatchers_trust_each_other_and_are_left_alone(certify, tmp_path):
    assert certify("n1", signer="a") and certify("n2", signer="b")
    assert shake_hands(Credentials(tmp_path / "n1"), Credentials(tmp_path / "n2"))
    assert not certify("n2", signer="a")


def test_a_new_role_an_expired_certificate_or_a_damaged_key_is_put_right(certify, tmp_path):
    certify("n1", days=-0.01)
    assert certify("n1")
    assert certify("n1", role=Role.LOGIN)
    (tmp_path / "n1/tls.key").write_text("damaged")
    assert certify("n1", role=Role.LOGIN, check=True)
    assert certify("n1", role=Role.LOGIN)
    assert not certify("n1", role=Role.LOGIN)


def test_each_step_of_replacing_the_authorities_is_trusted_by_the_one_before(certify, tmp_path):
    certify("n1")
    first = before = Credentials(tmp_path / "n1")
    for step in "announce", "adopt", "forget":
        certify("n1", step)
        after = Credentials(tmp_path / "n1")
        assert shake_hands(before, after)
        before = after
    with pytest.raises(ssl.SSLCertVerificationError):
        shake_hands(before, first)


def test_a_daemon_that_renews_before_its_restart_spares_the_new_keys_certificate(certify, tmp_path):
    certify("n1", days=-0.01)
    running = Credentials(tmp_path / "n1")
    certify("n1")
    running.keep(Authority.read(tmp_path / "a/present").renew(running.certificate))
    assert not certify("n1")
