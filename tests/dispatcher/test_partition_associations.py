"""Associations that hold in one partition."""

import pytest

from batchyard.dispatcher.core import limits
from batchyard.model import accounts
from batchyard.model.accounts import Selection, Settings
from batchyard.model.errors import RequestError
from batchyard.model.job import JobChange
from batchyard.transport import requests
from tests.dispatcher.policy_world import ANA, add_account, edit
from tests.dispatcher.world import named

PARTITIONS = [{"name": "main", "nodeSets": ["n"], "default": True}, {"name": "GPU", "nodeSets": ["n"]}]


def join(world, account, *partitions, **limits):
    edit(
        world,
        accounts.AddUsers(("ana",), (account,), settings=Settings(limits=limits), partitions=partitions),
    )


def leave(world, **selection):
    edit(world, accounts.DeleteUsers(Selection(users=("ana",), **selection)))


@pytest.fixture
def lab(make_world):
    world = make_world(partitions=PARTITIONS, priority={"decayHalfLife": 0, "weights": {"fairShare": 1000}})
    add_account(world, "lab")
    join(world, "lab")
    join(world, "lab", "gpu", max_jobs=1)
    return world


def test_its_limit_binds_only_there_and_the_accounts_binds_everywhere(lab):
    first, second, elsewhere = (lab.submit(ANA, partition=name) for name in ("GPU", "GPU", "main"))
    assert [lab.shown(id) for id in (first, second, elsewhere)] == ["RUNNING", "AssocMaxJobsLimit", "RUNNING"]
    assert "ana's association with lab for partition gpu" in limits.explain(lab.state, lab.job(second))
    edit(lab, accounts.ModifyAccounts(Selection(("lab",)), settings=Settings(limits={"grp_jobs": 2})))
    lab.ask(requests.Update(named(second), JobChange(partition="main")), ANA)
    assert lab.shown(second) == "AssocGrpJobsLimit"


def test_each_has_its_own_usage_and_rank_after_a_restart(lab):
    job = lab.submit(ANA, partition="GPU")
    lab.now += 100
    lab.finish(job)
    lab.restart()
    used = {each.partition: each.seconds.get("billing") for each in lab.ask(requests.GetShares()).used}
    assert {name: seconds for name, seconds in used.items() if seconds} == {"gpu": pytest.approx(100)}
    there, elsewhere = (lab.job(lab.submit(ANA, partition=name)) for name in ("GPU", "main"))
    assert there.priority < elsewhere.priority


def test_enforcement_keeps_a_user_to_their_partitions(make_world):
    world = make_world(partitions=PARTITIONS, enforcement={"associations": True})
    add_account(world, "lab")
    join(world, "lab", "gpu")
    assert world.shown(world.submit(ANA, partition="GPU")) == "RUNNING"
    with pytest.raises(RequestError, match="may use account lab only in these partitions: gpu"):
        world.submit(ANA)


def test_without_it_a_job_elsewhere_still_counts_against_the_account(make_world):
    world = make_world(partitions=PARTITIONS)
    add_account(world, "lab", grp_jobs=1)
    join(world, "lab", "gpu")
    ids = world.submit(ANA, partition="GPU"), world.submit(ANA)
    assert [world.shown(id) for id in ids] == ["RUNNING", "AssocGrpJobsLimit"]


def test_the_default_account_lasts_as_long_as_any_of_its_associations(lab):
    add_account(lab, "other", ANA)
    leave(lab, partitions=("",), accounts=("lab",))
    assert lab.state.directory.default_account("ana") == "lab"
    leave(lab, partitions=("gpu",))
    assert [(row.account, row.default) for row in lab.state.directory.associations_of("ana")] == [
        ("other", True)
    ]


def test_a_new_name_takes_every_partition_along(lab):
    edit(lab, accounts.ModifyUsers(Selection(users=("ana",)), new_name="anna"))
    rows = lab.state.directory.associations_of("anna")
    assert [(row.partition, row.limits.max_jobs, row.default) for row in rows] == [
        ("", None, True),
        ("gpu", 1, True),
    ]
