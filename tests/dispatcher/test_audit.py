"""What the core writes to the audit trail."""

import msgspec
import pytest

from batchyard.dispatcher.core import events, machine
from batchyard.model import accounts
from batchyard.model.audit import AuditQuery
from batchyard.model.errors import RequestError
from batchyard.model.filters import JobFilter
from batchyard.model.job import ArraySpec, JobChange, JobRef, Script
from batchyard.model.process import Inheritance
from batchyard.store.audit import entries
from batchyard.store.usage.database import Databases
from batchyard.transport import orders, requests
from tests.dispatcher.world import ADMIN_HOST, OTHER, ROOT, USER, manifest, named, submission


def trail(world, **query):
    return entries(Databases(world.engine), AuditQuery(**query))


def told(world, **query):
    return [(entry.user, entry.kind, entry.nodes) for entry in trail(world, **query)]


def test_each_act_on_a_job_is_there_once_and_what_did_nothing_is_not(world):
    job = world.submit(time_limit=30)
    world.ask(requests.Update(named(job), JobChange(time_limit=20)))
    for _ in "first", "retry":
        world.ask(requests.Signal(named(job), 10, "batch"), request_id="signal")
        world.ask(requests.Hold(named(job)), ROOT, request_id="hold")
        world.restart()
        world.link_all()
    world.ask(requests.Signal(named(job), 12, "batch"), request_id="signal")
    world.ask(requests.Release(named(job)), ROOT)
    world.ask(requests.Requeue(named(job)))
    assert world.ask(requests.Cancel(named(job)), OTHER).failures
    world.ask(requests.Cancel(named(job)))
    found = trail(world, jobs=(JobRef(job),))
    assert found == trail(world)
    assert " ".join(f"{entry.user}:{entry.kind}" for entry in found) == (
        "user:update user:signal root:hold user:signal root:release user:requeue user:cancel"
    )
    assert found[0].changes == {"time_limit": (30, 20)}
    assert (found[1].details, found[1].via) == ({"signal": 10, "target": "batch"}, "head")


def test_suspension_and_a_partitions_state_are_there(world):
    job = world.submit()
    world.ask(requests.Suspend(named(job)), ROOT)
    world.ask(requests.SetPartition("main", "DOWN"), ROOT)
    waiting = world.submit(hold=True)
    assert not world.ask(requests.Top(named(waiting)), ROOT).failures
    suspension, partition, top = trail(world)
    assert (suspension.kind, suspension.owner, suspension.concerns(JobRef(job))) == (
        "suspend",
        USER.uid,
        True,
    )
    assert (partition.kind, partition.details) == ("set-partition", {"name": "main", "state": "DOWN"})
    assert (top.kind, top.concerns(JobRef(waiting))) == ("top", True)


def test_an_entry_is_lost_with_its_change_and_kept_with_it(world):
    job = world.submit(hold=True)
    world.post(requests.Cancel(named(job)))
    world.restart()
    assert (world.job(job).active, trail(world)) == (True, [])
    world.post(requests.Cancel(named(job)))
    world.commit(act=False)
    world.restart()
    assert (world.job(job).active, told(world)) == (False, [("user", "cancel", "")])


def test_a_cancel_of_many_jobs_is_one_small_entry_for_each_owner(world):
    world.ask(requests.Submit(submission(hold=True).submissions * 2000))
    array = world.submit(OTHER, hold=True, array=ArraySpec(((0, 19_999, 1),)))
    world.ask(requests.Hold(named(f"{array}_7")), OTHER)
    world.ask(requests.Cancel(JobFilter()), ROOT)
    mine, theirs = trail(world, kinds=("cancel",))
    assert (mine.owner, mine.jobs, theirs.tasks) == (USER.uid, ((1, 2000, 1),), {array: ((0, 19_999, 1),)})
    assert len(msgspec.msgpack.encode([mine, theirs])) < 300
    assert trail(world, jobs=(JobRef(1500),)) == trail(world, owner=USER.uid) == [mine]
    assert trail(world, jobs=(JobRef.parse(f"{array}_8"),)) == trail(world, last=1) == [theirs]


def test_a_user_cannot_ask_for_anothers_entries(world):
    world.handle(events.Asked("x", USER, ADMIN_HOST, requests.GetAudit(AuditQuery(owner=OTHER.uid))))
    assert world.state.outbox.pop().request.query.owner == USER.uid


def test_nodes_changes_are_there_whoever_made_them(world):
    job = world.submit(required_nodes=("n2",))
    for _ in range(2):
        world.ask(requests.SetNodes(("n3", "n4"), "drain", "update", "operator"), ROOT)
    world.ask(requests.SetNodes(("n2",), "down", "fire"), ROOT)
    world.nodes["n1"].outbox.append(orders.NodeFault("prolog failed"))
    world.settle()
    assert told(world) == [("root", "drain", "n[3-4]"), ("root", "down", "n2"), ("batchyard", "drain", "n1")]
    (fire,) = trail(world, owner=USER.uid)
    assert (fire.details, fire.concerns(JobRef(job))) == ({"reason": "fire"}, True)
    assert trail(world, nodes=("n4",))[0].details == {"reason": "update", "tag": "operator"}
    world.cut("n1")
    world.wait(200)
    assert told(world, nodes=("n1",))[1:] == [("batchyard", "down", "n1")]


def test_a_changed_manifest_is_there_without_its_secrets_even_across_a_restart(world):
    secrets = {"source": "password = 'hunter2'", "options": {"key": "hunter2"}}
    world.manifest = manifest(nodes=5, partition={"maxTime": 60}, submitPolicy=secrets)
    world.ask(requests.Reconfigure(b"hunter2"), ROOT)
    world.manifest = manifest(nodes=5, submitPolicy=secrets | {"source": ""})
    for _ in range(2):
        world.restart()
        world.settle()
    asked, restarted = trail(world)
    assert (asked.user, asked.nodes, asked.changes["nodeSets.n.replicas"]) == ("root", "n5", (4, 5))
    assert asked.changes.keys() >= {"submitPolicy.source", "submitPolicy.options.key"}
    assert restarted.changes["partitions.main.maxTime"] == (60, None)
    assert b"hunter2" not in msgspec.msgpack.encode([asked, restarted])


def test_accounts_are_there_but_not_a_dry_run_or_a_refusal(world):
    edit = accounts.AddAccounts(("physics",))
    world.ask(requests.ChangeAccounts(edit, test_only=True), ROOT)
    with pytest.raises(RequestError):
        world.ask(requests.ChangeAccounts(edit))
    world.ask(requests.ChangeAccounts(edit), ROOT)
    (entry,) = trail(world)
    assert (entry.kind, entry.owner, entry.details["edit.names"]) == ("accounts", None, "physics")


def test_a_new_kind_of_request_is_recorded_unasked_and_without_private_parts(world, monkeypatch):
    class PaintRack(requests.Request[requests.Done], frozen=True):
        colour: str
        token: str
        what: Script

    handler = (lambda *_: requests.Done(), machine._Kind.ONCE)
    monkeypatch.setitem(machine._HANDLERS, PaintRack, handler)
    request = PaintRack("red", "hunter2", Script(b"#!x", (b"y",), Inheritance(b"A=1")))
    world.handle(events.Asked("x", ROOT, ADMIN_HOST, request))
    world.settle()
    assert [(entry.kind, entry.details) for entry in trail(world)] == [("paint-rack", {"colour": "red"})]


@pytest.mark.parametrize(("days", "kept"), [(1, ["release"]), (0, ["hold", "release"])])
def test_entries_expire(make_world, days, kept):
    world = make_world(audit={"keepDays": days})
    job = world.submit(begin=int(world.now) + 10**6)
    for request in requests.Hold(named(job)), requests.Release(named(job)):
        world.ask(request)
        world.wait(50_000)
    assert [entry.kind for entry in trail(world)] == kept
