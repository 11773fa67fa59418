"""Keeps a daemon's certificate fresh.

Connecting proves that it holds the key, so it has nothing to say: a dispatcher that has the authority's key
answers with a new certificate when one is due. Where something else renews it, the file is read again.
"""

import asyncio
import logging
import time

from msgspec.msgpack import Decoder

from batchyard.model.record import Record
from batchyard.transport.link import connect
from batchyard.transport.locator import Locator
from batchyard.transport.tls import Credentials, Role

log = logging.getLogger(__name__)
_POLL_SECONDS = 2.0
_ANSWER_SECONDS = 10.0


class Renewal(Record, frozen=True):
    ask_again: float
    """Seconds."""
    certificate: bytes = b""


class _Listener:
    decoder = Decoder(Renewal)

    def __init__(self) -> None:
        self.answer: asyncio.Future[Renewal] = asyncio.get_running_loop().create_future()

    def received(self, message: Renewal) -> None:
        if not self.answer.done():
            self.answer.set_result(message)

    def closed(self) -> None:
        self.received(Renewal(0))


async def _ask(credentials: Credentials, locator: Locator) -> Renewal:
    listener = _Listener()
    address = locator.address()
    link = await connect(
        address, credentials, "renewal", lambda peer: peer.role is Role.DISPATCHER, lambda _: listener
    )
    try:
        return await asyncio.wait_for(listener.answer, _ANSWER_SECONDS)
    finally:
        link.close()


async def keep_fresh(credentials: Credentials, locator: Locator | None) -> None:
    due = 0.0
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        credentials.reload()
        if locator and time.monotonic() >= due:
            try:
                renewal = await _ask(credentials, locator)
            except OSError:
                continue  # the daemon's own link reports an absent dispatcher
            due = time.monotonic() + renewal.ask_again
            if renewal.certificate:
                keep(credentials, renewal.certificate)


def keep(credentials: Credentials, certificate: bytes) -> None:
    try:
        credentials.keep(certificate)
        log.info("renewed this daemon's certificate")
    except OSError as error:
        log.error("cannot keep the renewed certificate: %s", error)
