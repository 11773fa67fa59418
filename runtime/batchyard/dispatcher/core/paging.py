"""Cuts a listing of jobs into pages, between which the queue may change.

Pages go up by id, so a job that is there throughout is listed once, and the last page has the newcomers. A
record of several array tasks may hand some to newcomers, so it waits for the last page too.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice

from batchyard.model.job import Job
from batchyard.model.page import Page

JOBS_ON_A_PAGE = 1000


def cut(
    jobs: Mapping[int, Job], page: Page | None, sift: Callable[[Iterable[Job]], list[Job]]
) -> tuple[list[Job], Page | None]:
    """The jobs of this page that `sift` keeps, and the next page. With no page, all of them."""
    if page is None or (len(jobs) <= JOBS_ON_A_PAGE and not page.first):
        return sift(jobs.values()), None
    rest, kept, postponed = _ascending(jobs, page.first), list[Job](), list(page.postponed)
    for head in rest:
        if len(kept) >= JOBS_ON_A_PAGE // 2:
            return kept, Page(head.id, tuple(postponed))
        block = sift([head, *islice(rest, JOBS_ON_A_PAGE - 1)])
        if groups := {job.id for job in block if job.array_tasks and job.array_task is None}:
            postponed += groups
            block = [job for job in block if job.id not in groups]
        kept += block
    return kept + sift(jobs[id] for id in dict.fromkeys(postponed) if id in jobs), None


def _ascending(jobs: Mapping[int, Job], first: int) -> Iterator[Job]:
    """Counting upwards usually fills a page, and costs much less than sorting a long queue's ids."""
    horizon = first + len(jobs)
    yield from filter(None, map(jobs.get, range(first, horizon)))
    ids = sorted(jobs)
    yield from map(jobs.__getitem__, ids[bisect_left(ids, horizon) :])
