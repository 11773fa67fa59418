"""The link to a dispatcher that is absent or silent, with the gateway's patience shortened."""

import asyncio

import msgspec
import pytest

from batchyard.gateway import upstream
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.filters import JobFilter
from batchyard.model.job import JobRef
from batchyard.model.node import Address
from batchyard.model.process import Identity
from batchyard.transport.authority import Authority
from batchyard.transport.link import listen
from batchyard.transport.locator import Locator, publish
from batchyard.transport.requests import Cancel, GetJobs, WaitEnded
from batchyard.transport.tls import Credentials, Role

CALLER = Identity(1, 1, "user", "group")


@pytest.fixture
def credentials(tmp_path, monkeypatch):
    monkeypatch.setattr(upstream, "PATIENCE_SECONDS", 0.2)
    monkeypatch.setattr(upstream, "_PING_SECONDS", 0.02)
    Authority.in_folder(tmp_path / "authority").issue(tmp_path / "tls", Role.DISPATCHER, "dispatcher")
    return Credentials(tmp_path / "tls")


def test_without_a_dispatcher_calls_fail_but_waits_go_on(tmp_path, credentials):
    async def scenario():
        link = upstream.Upstream(Locator(f"@{tmp_path}/address"), credentials)
        running = asyncio.create_task(link.run())
        wait = asyncio.create_task(link.call(WaitEnded((JobRef(1),)), "wait", CALLER))
        for request in (GetJobs(), Cancel(JobFilter())):
            with pytest.raises(RequestError) as failure:
                await link.call(request, "id", CALLER)
            assert failure.value.code == ErrorCode.UNREACHABLE
            assert "may have taken effect" not in failure.value.detail
        assert not wait.done()
        assert not running.done()

    asyncio.run(scenario())


def test_a_silent_link_is_dropped_and_the_outcome_called_unknown(tmp_path, credentials):
    class Mute:
        decoder = msgspec.msgpack.Decoder()

        def received(self, message):
            if message["type"] == "Call":
                (tmp_path / "address").unlink(missing_ok=True)

        def closed(self):
            pass

    async def scenario():
        server, address = await listen(Address("127.0.0.1", 0), credentials, lambda link: Mute())
        publish(tmp_path / "address", address)
        link = upstream.Upstream(Locator(f"@{tmp_path}/address"), credentials)
        running = asyncio.create_task(link.run())
        while not link.linked:
            await asyncio.sleep(0)
        with pytest.raises(RequestError, match="may have taken effect"):
            await link.call(Cancel(JobFilter()), "id", CALLER)
        assert not running.done()
        server.close()

    asyncio.run(scenario())
