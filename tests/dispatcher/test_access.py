import pytest

from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import JobChange, JobRef
from batchyard.transport import requests
from batchyard.transport.tls import Peer, Role
from tests.dispatcher.world import OTHER, ROOT, USER, named, submission


def refusal(world, request, caller, **how):
    try:
        reply = world.ask(request, caller, **how)
    except RequestError as error:
        return error.code
    return reply.failures[0].code if getattr(reply, "failures", ()) else None


def test_nobody_touches_or_reads_anothers_job(world):
    job = world.submit()
    world.ask(world.step(job))
    attempts = [
        requests.Cancel(named(job)),
        requests.Signal(named(job), 9),
        requests.Hold(named(job)),
        requests.Release(named(job)),
        requests.Requeue(named(job)),
        requests.Update(named(job), JobChange(name="mine")),
        requests.GetScript(JobRef(job)),
        requests.GetStep(job, 0, 0),
        requests.CancelStep(JobRef(job), 0),
        requests.Relinquish(job),
        requests.Attend(job),
        world.step(job, overlap=True),
        requests.SetNodes(("n1",), "drain", "why"),
        requests.Reconfigure(),
        requests.Quiesce(),
    ]
    assert {refusal(world, request, OTHER) for request in attempts} == {ErrorCode.ACCESS_DENIED}
    assert world.ask(requests.Cancel(named()), OTHER).affected == 0
    assert world.shown(job) == "RUNNING"


def test_an_administrators_hold_is_not_the_owners_to_undo(world):
    job = world.submit(hold=True)
    world.ask(requests.Hold(named(job)), ROOT)
    world.ask(requests.Hold(named(job)), USER)
    assert refusal(world, requests.Release(named(job)), USER) is ErrorCode.ACCESS_DENIED


@pytest.mark.parametrize(
    ("peer", "caller", "allowed"),
    [
        (Peer(Role.LOGIN, "login"), OTHER, True),
        (Peer(Role.LOGIN, "login"), ROOT, False),
        (Peer(Role.NODE, "n1"), USER, True),
        (Peer(Role.NODE, "n1"), OTHER, False),
        (Peer(Role.NODE, "n1"), ROOT, False),
        (Peer(Role.NODE, "n2"), USER, False),
    ],
)
def test_a_certificates_role_bounds_whom_it_speaks_for(world, peer, caller, allowed):
    world.submit(USER)
    assert refusal(world, submission(), caller, peer=peer) is (None if allowed else ErrorCode.ACCESS_DENIED)


def test_root_with_a_job_on_a_node_is_no_administrator_there(world):
    world.submit(ROOT)
    drain = requests.SetNodes(("n2",), "drain", "why")
    assert refusal(world, drain, ROOT, peer=Peer(Role.NODE, "n1")) is ErrorCode.ACCESS_DENIED


def test_request_ids_are_each_users_own(world):
    ids = [world.ask(submission(), caller, request_id="same").ids for caller in (USER, OTHER, USER)]
    assert ids == [(1,), (2,), (1,)]
