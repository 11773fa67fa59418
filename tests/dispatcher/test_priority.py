import math

import pytest

from batchyard.dispatcher.core import events
from batchyard.model import accounts, fair_tree
from batchyard.model.accounts import PARENT_SHARES, Association, Roster
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import JobChange
from batchyard.model.qos import Consumption, Limits, Qos
from batchyard.transport import requests
from tests.dispatcher.policy_world import ANA, BEN, CAL, add_account, add_qos, edit, set_user, used
from tests.dispatcher.world import ROOT, named

DAY = 86400


def one_cpu(make_world, **weights):
    return make_world(nodes=1, cpus=1, priority={"weights": weights, "maxAge": 100})


def order_of_starts(world, running, ids):
    order = []
    while len(order) < len(ids):
        world.finish(running)
        running = next(id for id in ids if world.shown(id) == "RUNNING")
        order.append(running)
    return order


def test_who_has_used_less_goes_first_even_without_accounts(make_world):
    world = one_cpu(make_world, fairShare=1000)
    first, again, other = world.submit(ANA), world.submit(ANA), world.submit(BEN)
    world.wait(120)
    assert order_of_starts(world, first, [again, other]) == [other, again]


def test_age_overtakes_a_qos(make_world):
    world = one_cpu(make_world, age=1000, qos=400)
    add_qos(world, "high", priority=5)
    first, old, early = world.submit(), world.submit(), world.submit(qos="high")
    world.wait(3000)
    late = world.submit(qos="high")
    assert [world.job(id).priority for id in (old, early, late)] == [500, 900, 400]
    assert order_of_starts(world, first, [old, early, late]) == [early, old, late]


def test_a_changed_priority_alone_is_not_stored(make_world):
    world = one_cpu(make_world, age=1000)
    *_, waiting = (world.submit() for _ in range(3))
    world.tick(600)
    world.handle(events.Idle())
    changes, _ = world.core.flush(world.now)
    assert (world.job(waiting).priority, changes.consumption) == (100, [])
    assert waiting not in changes.jobs


def test_size_tres_and_association_count(make_world):
    weights = {"jobSize": 1000, "association": 10, "tres": {"CPU": 320}}
    world = make_world(priority={"weights": weights, "favorSmall": True})
    add_account(world, "lab", ANA, priority=4)
    world.submit(min_nodes=4, exclusive=True)
    assert world.job(world.submit(ANA, min_nodes=2, tasks=16, nice=3)).priority == 500 + 10 + 160 - 3


def test_only_an_administrator_sets_a_priority_or_lifts_a_job(make_world):
    world = one_cpu(make_world)
    first, *ids = (world.submit(ANA, priority=4_294_967_000) for _ in range(5))
    assert {world.job(id).spec.priority for id in ids} == {0}
    outcome = world.ask(requests.Update(named(ids[0]), JobChange(priority=5)), ANA)
    assert outcome.failures[0].code is ErrorCode.ACCESS_DENIED
    with pytest.raises(RequestError):
        world.ask(requests.Top(named(ids[3])), ANA)
    world.ask(requests.Update(named(ids[0]), JobChange(priority=5)), ROOT)
    world.ask(requests.Top(named(ids[3], ids[2])), ROOT)
    assert order_of_starts(world, first, ids) == ids[::-1]


def test_usage_is_billed_weighted_and_decayed_across_restarts(make_world):
    billing = {"billingWeights": {"cpu": 2, "mem": "0.5G"}}
    world = make_world(partition=billing, priority={"decayHalfLife": "1-0"})
    add_qos(world, "dear", usage_factor=3)
    job = world.submit(ANA, tasks=2, memory_per_node=2048, qos="dear")
    assert (world.job(job).held.billed, world.job(job).requested.billed) == (5, 5)
    world.now += DAY / 2
    world.restart()
    world.link_all()
    world.now += DAY / 2
    after_a_day = 15 * DAY * 0.5 / math.log(2)
    assert used(world, ANA) == pytest.approx(after_a_day)
    world.finish(job)
    world.now += DAY
    world.restart()
    assert used(world, ANA) == pytest.approx(after_a_day / 2)
    set_user(world, ROOT, clear_usage=True)
    assert used(world, ANA)


def test_a_job_that_ended_while_the_dispatcher_was_away_is_charged_to_its_end(make_world):
    world = make_world(priority={"decayHalfLife": 0})
    job = world.job(world.submit(ANA))
    world.now += 100
    world.restart()
    world.nodes[job.nodes[0]].finish(job.id, 0)
    world.now += 5000
    world.link_all()
    assert used(world, ANA) == pytest.approx(100)


def test_suspended_time_is_not_charged(make_world):
    world = make_world(priority={"decayHalfLife": 0})
    job = world.submit(ANA)
    for request in requests.Suspend, requests.Resume:
        world.wait(100)
        world.ask(request(named(job)), ROOT)
    world.wait(100)
    assert used(world, ANA) == pytest.approx(200)


def test_usage_is_cleared_at_each_period(make_world):
    world = make_world(priority={"decayHalfLife": 0, "usageResetPeriod": "daily"})
    world.submit(ANA)
    world.now += DAY
    assert used(world, ANA) == pytest.approx(world.now % DAY)


def test_usage_follows_a_new_name_and_goes_with_its_account(make_world):
    world = make_world(priority={"decayHalfLife": 0})
    add_account(world, "lab", ANA)
    job = world.submit(ANA)
    world.now += 100
    world.finish(job)
    edit(world, accounts.ModifyUsers(accounts.Selection(users=("ana",)), new_name="ben"))
    assert (used(world, ANA), used(world, BEN)) == (0, 100)
    edit(world, accounts.DeleteAccounts(accounts.Selection(("lab",))))
    add_account(world, "lab", BEN)
    world.restart()
    assert used(world, BEN) == 0


def test_fair_tree_ranks_accounts_before_their_users():
    def account(name, shares, parent="root"):
        return Association(0, name, parent=parent, shares=shares)

    rows = [
        Association(1, "root"),
        account("big", 3),
        account("small", 1),
        account("open", PARENT_SHARES, "big"),
    ]
    usage = {("big", "a"): 500, ("open", "b"): 100, ("big", "c"): 0, ("open", "d"): 0, ("small", "e"): 400}
    rows += [Association(0, *payer) for payer in usage]
    ranked = fair_tree.rank(rows, {(*payer, ""): seconds for payer, seconds in usage.items()})
    found = {payer[:2]: each for payer, each in ranked.items()}
    assert {user: each.factor for (_, user), each in found.items() if user} == {
        "c": 1,
        "d": 1,
        "b": 0.6,
        "a": 0.4,
        "e": 0.2,
    }
    assert (found["big", ""].level, found["open", "b"].shares, found["root", ""].usage) == (1.25, 0.25, 1000)


LAB = Association(7, "lab", parent="root", qos=("high",), limits=Limits(max_jobs=1))
ROSTER = Roster([Association(7, "lab", "ana"), LAB], qos=[Qos(1, "high", priority=3)])


def test_accounts_load_in_bulk_and_again(world):
    usage = [Consumption("lab", "ana", seconds={"billing": 500})]
    for next_id in 900, 20:
        world.ask(requests.LoadAccounts(ROSTER, usage, next_id), ROOT)
    world.restart()
    world.link_all()
    first, second = world.submit(ANA), world.submit(ANA)
    assert (first, world.job(first).spec.account, world.job(first).spec.qos) == (900, "lab", "high")
    assert (world.shown(second), used(world, ANA), list(world.state.qos)) == (
        "AssocMaxJobsLimit",
        500,
        ["normal", "high"],
    )


@pytest.mark.parametrize(
    ("caller", "roster", "cause"),
    [
        (CAL, ROSTER, "administrator"),
        (ROOT, Roster([LAB]), "bad qos 'high'"),
        (ROOT, Roster([Association(0, "lab", parent="root", partition="main")]), "Only a user's"),
        (ROOT, Roster([Association(0, "nowhere", "ana")]), "'nowhere' doesn't exist"),
        (ROOT, Roster([Association(0, "a", parent="b"), Association(0, "b", parent="a")]), "beneath itself"),
        (ROOT, Roster(qos=[Qos(0, "q", limits=Limits(grp_tres={"disk": 1}))]), "'disk' is none of"),
        (ROOT, Roster(qos=[Qos(0, "q", usage_factor=math.nan)]), "UsageFactor"),
        (ROOT, Roster(qos=[Qos(0, "normal", deleted=True)]), "cannot be removed"),
    ],
)
def test_a_bad_load_changes_nothing(world, caller, roster, cause):
    with pytest.raises(RequestError, match=cause):
        world.ask(requests.LoadAccounts(roster, next_job_id=50), caller)
    assert (world.state.next_job_id, list(world.state.qos), world.state.directory.last_association) == (
        1,
        ["normal"],
        2,
    )
