"""Renews certificates, where the dispatcher was given the authority's key."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec.msgpack import Decoder

from batchyard.transport.link import Link
from batchyard.transport.renewal import Renewal, keep
from batchyard.transport.tls import Credentials, Peer

_LONGEST_PAUSE_SECONDS = 3600.0


class Renewer:
    decoder = Decoder(None)

    def __init__(self, authority: Path | None) -> None:
        self._renewal: Callable[[bytes], Renewal] = lambda _: Renewal(_LONGEST_PAUSE_SECONDS)
        if authority:
            # A quarter of the dispatcher's time to start, which is time without a dispatcher.
            from batchyard.transport.authority import Authority, until_renewal

            signer = Authority.read(authority)

            def renewal(certificate: bytes) -> Renewal:
                seconds = until_renewal(certificate).total_seconds()
                if seconds > 0:
                    return Renewal(min(seconds, _LONGEST_PAUSE_SECONDS))
                return Renewal(1, signer.renew(certificate))

            self._renewal = renewal

    def serve(self, link: Link[Any], is_member: Callable[[Peer], bool]) -> "Renewer":
        link.send(self._renewal(link.peer_certificate) if is_member(link.peer) else Renewal(60))
        return self

    def received(self, message: None) -> None:
        pass

    def closed(self) -> None:
        pass

    async def renew_own(self, credentials: Credentials) -> None:
        while True:
            renewal = self._renewal(credentials.certificate)
            if renewal.certificate:
                keep(credentials, renewal.certificate)
            await asyncio.sleep(renewal.ask_again)
