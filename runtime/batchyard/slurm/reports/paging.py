"""Fetches listings that may be long."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any, overload

from msgspec.structs import replace

from batchyard.model.factors import Priorities
from batchyard.model.page import Page
from batchyard.slurm.session import Session
from batchyard.transport.requests import GetJobs, GetPriorities, Jobs

_TURNS_TO_SEND = 3
"""Of the event loop: the call begins, the link flushes, and the transport writes."""


@overload
def pages(session: Session, request: GetJobs) -> AsyncIterator[Jobs]: ...
@overload
def pages(session: Session, request: GetPriorities) -> AsyncIterator[Priorities]: ...
async def pages(session: Session, request: GetJobs | GetPriorities) -> AsyncIterator[Any]:
    """The dispatcher makes the next page while the caller works on this one.

    This one is then emptied, so that the next is decoded into memory that the processor still has at hand.
    """
    reply: Any = await session.call(replace(request, page=Page()))
    while reply.next_page:
        following: asyncio.Task[Any] = asyncio.create_task(
            session.call(replace(request, page=reply.next_page))
        )
        try:
            for _ in range(_TURNS_TO_SEND):
                await asyncio.sleep(0)
            yield reply
            reply.jobs.clear()
            reply = await following
        finally:
            following.cancel()
    yield reply
