"""Fetches listings that may be long."""

from collections.abc import AsyncIterator
from typing import Any

from msgspec.structs import replace

from batchyard.model.factors import Priorities
from batchyard.model.page import Page
from batchyard.slurm.session import Session
from batchyard.transport.requests import GetJobs, GetPriorities, Jobs


async def _pages(session: Session, request: GetJobs | GetPriorities) -> AsyncIterator[Any]:
    page: Page | None = Page()
    while page:
        reply: Any = await session.call(replace(request, page=page))
        yield reply
        page = reply.next_page


async def jobs(session: Session, request: GetJobs) -> Jobs:
    found = Jobs([], [])
    async for page in _pages(session, request):
        found.jobs.extend(page.jobs)
        found.steps.extend(page.steps)
    return found


async def priorities(session: Session, request: GetPriorities) -> Priorities:
    pages = [page async for page in _pages(session, request)]
    return Priorities(pages[-1].weights, [job for page in pages for job in page.jobs])
