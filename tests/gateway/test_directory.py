"""Look-ups that hang. tests/molecule pauses a real LDAP server."""

import asyncio
import os
import pwd
import threading

import pytest

from batchyard.gateway import identity
from batchyard.model.errors import RequestError
from batchyard.transport import nss


@pytest.fixture
def hanging():
    released = threading.Event()
    yield lambda key: released.wait() and None
    released.set()


def test_one_askers_hung_look_ups_are_bounded_and_hold_up_nobody_else(hanging):
    async def scenario():
        lookups, before = nss.Lookups(), threading.active_count()
        for name in range(3 * nss.MAX_UNANSWERED):
            with pytest.raises(TimeoutError):
                await lookups.ask(hanging, name, 1, 0)
        assert threading.active_count() - before <= nss.MAX_UNANSWERED
        assert (await lookups.ask(pwd.getpwuid, 0, 2, 60)).pw_name == "root"

    asyncio.run(scenario())


def test_the_last_answer_stands_in_for_a_directory_that_is_absent_or_hangs(hanging, monkeypatch):
    monkeypatch.setattr(nss, "FRESH_SECONDS", -1)
    moods = [hanging, {}.__getitem__, {"ann": 7}.__getitem__, {}.__getitem__]

    def lookup(name):
        return moods.pop()(name)

    async def scenario():
        lookups = nss.Lookups()
        assert await lookups.ask(lookup, "ann", 1, 60) is None
        while not await lookups.ask(lookup, "ann", 1, 60):
            pass
        while moods:
            assert await lookups.ask(lookup, "ann", 1, 60) == 7

    asyncio.run(scenario())


def test_a_job_is_not_given_a_number_for_a_name_because_the_directory_is_slow(hanging, monkeypatch):
    monkeypatch.setattr(identity, "NEEDED_SECONDS", 0.01)
    monkeypatch.setattr(pwd, "getpwuid", hanging)
    with pytest.raises(RequestError, match="directory of users does not answer about 7"):
        asyncio.run(identity.Directory().identity(7, 7, ()))


def test_groups_are_listed_however_many():
    assert nss.groups_of("root", 77, room=0) == tuple(os.getgrouplist("root", 77))
