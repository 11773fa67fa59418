"""The operator's intake, against the dispatcher's pure core."""

import asyncio
from types import SimpleNamespace

from batchyard_operator.jobs import intake
from batchyard_operator.jobs.kind import OwnState
from batchyard_operator.jobs.tracked import Tracked
from tests.dispatcher.conftest import empty_store, make_world  # noqa: F401
from tests.dispatcher.policy_world import set_qos


def batch_job(name, **spec):
    metadata = {"namespace": "lab", "name": name, "uid": name, "generation": 1, "creationTimestamp": name}
    return Tracked({"metadata": metadata, "spec": {"cluster": "test", "script": "#!/bin/sh\n"} | spec})


def test_a_job_over_a_submit_limit_waits_for_room_unless_it_could_never_fit(make_world, monkeypatch):  # noqa: F811
    world = make_world()
    set_qos(world, "normal", max_submit_jobs=1)
    monkeypatch.setattr(intake, "_RETRY_SECONDS", 0.01)
    first, second, array = batch_job("a"), batch_job("b"), batch_job("c", array="1-2")

    async def call(request, caller, request_id=""):
        return world.ask(request, caller)

    async def get(*_):
        return {"metadata": {"generation": 1}, "status": {"observedGeneration": 1}}

    async def until(condition):
        async with asyncio.timeout(30):
            while not condition():
                await asyncio.sleep(0.01)

    async def scenario():
        settings, names = world.manifest.spec.kubernetes, {"name": "test", "namespace": "lab", "uid": "test"}
        user = settings.identity(settings.job_user)
        site = SimpleNamespace(call=call, job_user=user, manifest=world.manifest, applied=True, **names)
        roster = SimpleNamespace(update=lambda job, status: setattr(job, "status", status))
        door = intake.Intake(SimpleNamespace(get=get), site, roster, lambda job, summary: None)
        for job in first, second, array:
            door.add(job)
        running = asyncio.create_task(door.run())
        await until(lambda: array.finished)
        assert (second.status.state, second.status.reason) == (OwnState.WAITING, "SubmitLimit")
        assert (array.status.state, array.status.reason) == (OwnState.REJECTED, "LimitViolated")
        world.finish(first.status.job_id)
        await until(lambda: second.status.job_id)
        running.cancel()

    asyncio.run(scenario())
    assert (world.shown(second.status.job_id), second.status.reason) == ("RUNNING", None)
