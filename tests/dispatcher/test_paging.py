"""Long listings, while the queue changes between their pages."""

from collections import Counter
from random import Random

import msgspec
import pytest

from batchyard.dispatcher.core import paging
from batchyard.gateway import replies
from batchyard.model import indexes
from batchyard.model.filters import JobFilter
from batchyard.model.job import ArraySpec, JobRef, JobState
from batchyard.model.page import Page
from batchyard.transport.requests import Cancel, GetJobs, GetPriorities


@pytest.fixture(autouse=True)
def short_pages(monkeypatch):
    monkeypatch.setattr(paging, "JOBS_ON_A_PAGE", 4)


def pages(world, request):
    page = Page()
    while page:
        reply = world.ask(msgspec.structs.replace(request, page=page))
        yield reply
        page = reply.next_page


def tasks(jobs):
    return [(job.family, task) for job in jobs for task in [*indexes.members(job.array_tasks)] or [None]]


@pytest.mark.parametrize("seed", range(5))
def test_whatever_stays_in_the_queue_is_listed_once(make_world, seed):
    world, random = make_world(nodes=1, cpus=2), Random(seed)

    def submit():
        world.submit(array=random.choice((None, ArraySpec(indexes.parse("1-3")))))

    for _ in range(20):
        submit()
    listed, replies_seen = Counter(), 0
    for page in pages(world, GetJobs()):
        listed.update(tasks(page.jobs))
        replies_seen += 1
        if page.next_page:
            for _ in range(random.randint(1, 2)):
                world.finish(next(id for id, job in world.state.queue.items() if job.under_way))
            submit()
    assert replies_seen > 2
    assert set(listed.values()) == {1}
    assert set(listed) >= set(tasks(world.state.queue.values()))


def test_a_few_matches_in_a_long_queue_take_one_page(make_world):
    world = make_world(nodes=1, cpus=1)
    first, *_ = (world.submit() for _ in range(20))
    (page,) = pages(world, GetJobs(JobFilter(states=(JobState.RUNNING,))))
    assert [job.id for job in page.jobs] == [first]


def test_gaps_among_the_ids_lose_no_job(make_world):
    world = make_world(nodes=1, cpus=1)
    ids = [world.submit(hold=True) for _ in range(60)]
    world.ask(Cancel(JobFilter(tuple(map(JobRef, ids[2:30] + ids[35:55])))))
    listed = [job.id for page in pages(world, GetJobs()) for job in page.jobs]
    assert listed == ids[:2] + ids[30:35] + ids[55:]


def test_priorities_come_in_pages_and_are_those_of_the_queue(make_world):
    world = make_world(nodes=1, cpus=1, priority={"weights": {"jobSize": 1000}})
    _, *waiting = (world.submit(nice=number % 3) for number in range(12))
    found = [page.jobs for page in pages(world, GetPriorities())]
    assert len(found) > 1
    shown = sorted((id, each.priority) for page in found for each in page for id in each.ids)
    assert shown == [(id, world.job(id).priority) for id in waiting]


def test_a_long_reply_decodes_the_same_with_shared_parts(world):
    for number in range(150):
        world.submit(name=f"job{number % 2}")
    request = GetJobs(steps=True)
    encoded = msgspec.msgpack.encode(world.ask(request))
    found = replies.decode(request, encoded)
    assert found.steps and msgspec.msgpack.encode(found) == encoded
    assert len({id(job.spec) for job in found.jobs}) == 2
