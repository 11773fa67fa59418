"""A running cluster, as the rest of the operator reaches it."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TypeVar

import msgspec

from batchyard.gateway.upstream import Upstream
from batchyard.model.manifest import BatchCluster
from batchyard.model.process import Identity
from batchyard.transport.locator import Locator
from batchyard.transport.requests import Request
from batchyard.transport.tls import Credentials

Reply = TypeVar("Reply")
ADMINISTRATOR = Identity(0, 0, "root", "root")
Follower = Callable[["Site"], Awaitable[None]]


class _Upstream(Upstream):
    def close(self) -> None:
        if self._link:
            self._link.close()


class Site:
    """Lasts while its BatchCluster keeps one authority and one address, through any dispatcher's restart."""

    def __init__(self, uid: str, manifest: BatchCluster, address: str, keys: Mapping[str, bytes]) -> None:
        self.uid = uid
        self.manifest = manifest
        """The last valid one, with its `kubernetes` section. The dispatcher may not have it yet."""
        self.applied = False
        """Whether the dispatcher had that manifest when it was last asked."""
        self.credentials = Credentials(keys)
        self._upstream = _Upstream(Locator(address), self.credentials)

    @property
    def namespace(self) -> str:
        return self.manifest.metadata.namespace

    @property
    def name(self) -> str:
        return self.manifest.metadata.name

    @property
    def linked(self) -> bool:
        return self._upstream.linked

    @property
    def job_user(self) -> Identity:
        """Whom BatchJobs run as. Never root."""
        settings = self.manifest.spec.kubernetes
        return settings.identity(settings.job_user)

    async def call(
        self, request: Request[Reply], caller: Identity = ADMINISTRATOR, request_id: str = ""
    ) -> Reply:
        """Raises RequestError. Waits out any absence of the dispatcher, and then has one effect."""
        reply = await self._upstream.call(request, request_id or os.urandom(12).hex(), caller, patient=True)
        return msgspec.msgpack.decode(reply, type=request.reply_type())

    async def run(self, followers: Iterable[Follower]) -> None:
        async def follow(follower: Follower) -> None:
            await follower(self)

        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._upstream.run())
                for follower in followers:
                    tasks.create_task(follow(follower))
        finally:
            self._upstream.close()
