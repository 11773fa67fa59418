import asyncio
import socket
import time

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from batchyard.model.node import Address
from batchyard.transport.authority import Authority
from batchyard.transport.framing import FrameError, FrameReader, frame
from batchyard.transport.link import OLDEST_PROTOCOL_VERSION, Hello, Link, Patience, connect, listen
from batchyard.transport.tls import AUTHORITY_FILE, KEY_FILE, Credentials, Peer, Role


class Talker:
    decoder = msgspec.msgpack.Decoder(str)

    def __init__(self, link, echo=False):
        self.link, self.echo, self.got = link, echo, asyncio.Queue()

    def received(self, message):
        self.got.put_nowait(message)
        if self.echo:
            self.link.send(f"{self.link.peer.role} {self.link.peer.name}: {message}")

    def closed(self):
        self.got.put_nowait(None)


@pytest.fixture
def folder(tmp_path):
    Authority.in_folder(tmp_path / "ca").issue(tmp_path / "server", Role.DISPATCHER, "head")
    Authority.in_folder(tmp_path / "ca").issue(tmp_path / "client", Role.NODE, "n1")
    return tmp_path


def converse(folder, client, message, expected=Peer(Role.DISPATCHER, "head")):  # noqa: B008
    async def run():
        here = Address("127.0.0.1", 0)
        server, address = await listen(here, Credentials(folder / "server"), lambda link: Talker(link, True))
        talkers = []

        def greet(link):
            talkers.append(Talker(link))
            return talkers[0]

        try:
            link = await connect(address, Credentials(folder / client), "orders", expected.__eq__, greet)
            link.send(message)
            answer = await talkers[0].got.get()
            link.close()
            return answer
        finally:
            server.close()

    return asyncio.run(run())


def test_each_end_learns_the_others_role_and_name_from_its_certificate(folder):
    assert converse(folder, "client", "hello") == "node n1: hello"
    assert (folder / "client" / KEY_FILE).stat().st_mode & 0o077 == 0


def test_a_certificate_of_another_cluster_is_refused_with_one_line_in_the_log(folder, caplog):
    Authority.in_folder(folder / "foreign-ca").issue(folder / "foreign", Role.ADMIN, "n1")
    (folder / "foreign" / AUTHORITY_FILE).write_bytes((folder / "ca" / AUTHORITY_FILE).read_bytes())
    for _ in range(2):
        with pytest.raises(OSError):
            converse(folder, "foreign", "hello")
    assert caplog.text.count("refused a connection without a valid certificate of this cluster: ") == 1


def test_a_server_in_another_role_is_refused(folder):
    with pytest.raises(OSError):
        converse(folder, "client", "hello", expected=Peer(Role.NODE, "head"))


def test_a_peer_of_the_oldest_version_is_still_the_one_that_was_expected(folder, monkeypatch):
    send = Link.send

    def send_as_oldest(link, message):
        send(link, Hello(OLDEST_PROTOCOL_VERSION, message.purpose) if isinstance(message, Hello) else message)

    monkeypatch.setattr(Link, "send", send_as_oldest)
    assert converse(folder, "client", "hello") == "node n1: hello"


def test_a_malformed_message_closes_the_link(folder):
    assert converse(folder, "client", 42) is None


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.binary(max_size=40)), st.integers(1, 60))
def test_frames_survive_any_cutting(messages, size):
    stream, reader = b"".join(map(frame, messages)), FrameReader(100)
    pieces = (stream[start : start + size] for start in range(0, len(stream), size))
    assert [msgspec.msgpack.decode(body) for piece in pieces for body in reader.feed(piece)] == messages


def test_an_oversized_frame_is_refused_from_its_length():
    with pytest.raises(FrameError, match="over the limit"):
        list(FrameReader(100).feed(frame(bytes(200))[:4]))


def test_a_peer_that_is_slow_to_answer_is_given_longer_each_time(folder, monkeypatch):
    monkeypatch.setattr("batchyard.transport.link._CONNECT_SECONDS", 0.2)
    patience, waits = Patience(), []

    async def run():
        with socket.create_server(("127.0.0.1", 0)) as busy:  # the kernel takes connections, and nobody else
            address, credentials = Address(*busy.getsockname()), Credentials(folder / "client")
            for _ in range(3):
                began = time.monotonic()
                with pytest.raises(TimeoutError):
                    await connect(address, credentials, "orders", lambda peer: True, Talker, patience)
                waits.append(time.monotonic() - began)

    asyncio.run(run())
    assert all(waited >= least for waited, least in zip(waits, (0.2, 0.4, 0.8), strict=True))
