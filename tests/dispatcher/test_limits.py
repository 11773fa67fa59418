import pytest

from batchyard.dispatcher.core import limits
from batchyard.model import accounts
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import ArraySpec, JobChange, JobState
from batchyard.model.process import Identity
from batchyard.transport import requests
from tests.dispatcher.policy_world import (
    ANA,
    BEN,
    CAL,
    add_account,
    add_qos,
    edit,
    set_account,
    set_qos,
    set_user,
)
from tests.dispatcher.world import ROOT, named, submission


def refusal(action):
    with pytest.raises(RequestError) as error:
        action()
    return error.value


def shown(world, *ids):
    return [world.shown(id) for id in ids]


def test_without_accounts_any_name_is_taken(world):
    job = world.job(world.submit(qos="Debug", account="Anything"))
    assert (job.state, job.spec.qos, job.spec.account) == (JobState.RUNNING, "Debug", "Anything")


def test_a_limit_on_the_qos_normal_binds_users_who_have_no_account(world):
    set_qos(world, "normal", max_jobs=1)
    ids = world.submit(ANA), world.submit(ANA, qos="made-up", account="made-up"), world.submit(BEN)
    assert shown(world, *ids) == ["RUNNING", "QOSMaxJobsPerUserLimit", "RUNNING"]
    clause = limits.explain(world.state, world.job(ids[1]))
    assert clause == "user ana already runs 1 job, the most that QOS normal allows"
    world.finish(ids[0])
    assert world.shown(ids[1]) == "RUNNING"


def test_naming_another_account_escapes_no_limit(world):
    add_account(world, "lab", ANA, grp_tres={"cpu": 2})
    add_account(world, "other", BEN)
    ids = [world.submit(ANA, tasks=2), world.submit(ANA, account="other"), world.submit(ANA, account="none")]
    assert shown(world, *ids) == ["RUNNING", "AssocGrpCpuLimit", "AssocGrpCpuLimit"]


def test_enforced_associations_refuse_strangers(make_world):
    world = make_world(enforcement={"associations": True})
    add_account(world, "lab", ANA)
    for user, account in (BEN, ""), (BEN, "lab"), (ANA, "root"):
        assert refusal(lambda: world.submit(user, account=account)).code is ErrorCode.INVALID_ACCOUNT  # noqa: B023
    assert world.shown(world.submit(ANA, account="LAB")) == "RUNNING"


def test_limits_can_be_switched_off(make_world):
    world = make_world(enforcement={"limits": False, "qos": False})
    add_qos(world, "few", max_jobs=0)
    assert shown(world, world.submit(qos="few"), world.submit(qos="unknown")) == ["RUNNING"] * 2


def test_a_qos_must_exist_and_be_granted_once_there_is_one(world):
    waiting = world.submit(ANA, qos="old", hold=True)
    edit(world, accounts.AddQos(("high",)))
    assert "no QOS nope" in refusal(lambda: world.submit(qos="nope")).detail
    assert "only these QOS: normal" in refusal(lambda: world.submit(qos="high")).detail
    add_account(world, "lab", ANA, qos=("high", "normal"), default_qos="high")
    assert world.job(world.submit(ANA)).spec.qos == "high"
    world.ask(requests.Release(named(waiting)), ANA)
    assert world.shown(waiting) == "InvalidQOS"
    world.ask(requests.Update(named(waiting), JobChange(qos="Normal")), ANA)
    assert world.shown(waiting) == "RUNNING"


def test_the_first_to_set_a_limit_decides_it(make_world):
    world = make_world(partition={"qos": "part"})
    add_qos(world, "part", max_tres={"cpu": 2})
    add_qos(world, "big", max_tres={"cpu": 6}, max_wall=100)
    add_qos(world, "over", max_tres={"cpu": 6}, flags=("OverPartQOS",))
    add_account(world, "lab", ANA, max_tres={"cpu": 1}, max_wall=10)
    ids = [
        world.submit(ANA, tasks=2),
        world.submit(ANA, tasks=3, qos="big"),
        world.submit(ANA, tasks=3, qos="over"),
        world.submit(ANA, time_limit=50),
        world.submit(ANA, qos="big"),
    ]
    assert shown(world, *ids) == [
        "RUNNING",
        "QOSMaxCpuPerJobLimit",
        "RUNNING",
        "AssocMaxWallDurationPerJobLimit",
        "RUNNING",
    ]
    assert [world.job(id).spec.time_limit for id in (ids[0], ids[4])] == [10, 100]


def test_a_qos_flag_lifts_a_partitions_bounds(make_world):
    world = make_world(partition={"maxTime": 10, "maxNodes": 1})
    add_qos(world, "long", max_wall=100, flags=("PartitionTimeLimit", "PartitionMaxNodes"))
    ids = world.submit(time_limit=50), world.submit(min_nodes=2), world.submit(qos="long", min_nodes=2)
    assert shown(world, *ids) == ["PartitionTimeLimit", "PartitionNodeLimit", "RUNNING"]
    assert world.job(ids[2]).spec.time_limit == 100


def test_a_range_of_nodes_is_trimmed_to_the_limit(world):
    set_qos(world, "normal", max_tres={"node": 2})
    assert len(world.job(world.submit(min_nodes=1, max_nodes=4)).allocation) == 2


def test_whole_nodes_count_as_all_their_cpus(world):
    set_qos(world, "normal", max_tres_per_user={"cpu": 10})
    ids = world.submit(exclusive=True), world.submit(exclusive=True), world.submit(tasks=2)
    assert shown(world, *ids) == ["RUNNING", "QOSMaxCpuPerUserLimit", "RUNNING"]
    world.finish(ids[0])
    assert world.shown(ids[1]) == "RUNNING"


def test_gpus_count_by_type(make_world):
    node_set = {"name": "n", "replicas": 2, "cpus": 8, "memory": "16Gi", "gpus": 2, "gpuType": "a100"}
    world = make_world(nodeSets=[node_set])
    add_account(world, "lab", ANA, grp_tres={"gres/gpu:a100": 1})
    ids = world.submit(ANA, gpus_per_node=1), world.submit(ANA, gpus_per_node=1), world.submit(ANA)
    assert shown(world, *ids) == ["RUNNING", "AssocGrpGRES", "RUNNING"]


def test_submit_limits_count_array_tasks_and_whole_requests(world):
    add_qos(world, "few", max_submit_jobs=3)
    error = refusal(lambda: world.submit(qos="few", array=ArraySpec(((0, 3, 1),))))
    assert (error.code, error.detail.splitlines()[-1]) == (
        ErrorCode.LIMIT_VIOLATED,
        "QOSMaxSubmitJobPerUserLimit",
    )
    one = submission(qos="few", hold=True).submissions
    refusal(lambda: world.ask(requests.Submit(one * 4)))
    world.ask(requests.Submit(one * 3))
    other = world.submit(hold=True)
    outcome = world.ask(requests.Update(named(other), JobChange(qos="few")))
    assert [failure.code for failure in outcome.failures] == [ErrorCode.SUBMIT_LIMIT]


def test_waiting_jobs_are_called_in_order_and_the_rest_left_alone(world, monkeypatch):
    set_qos(world, "normal", max_jobs=2)
    ids = world.ask(requests.Submit(submission().submissions * 300)).ids
    world.ask(requests.Update(named(ids[2]), JobChange(nice=1000)))
    world.ask(requests.Hold(named(ids[3])))
    seen, obstacle = [], limits.obstacle
    monkeypatch.setattr(limits, "obstacle", lambda *given: seen.append(given[1].id) or obstacle(*given))
    world.finish(ids[0])
    assert (world.shown(ids[4]), seen) == ("RUNNING", [ids[4]])


def test_a_job_that_lacks_nodes_does_not_keep_room_from_a_smaller_one(world):
    add_account(world, "lab", ANA, grp_jobs=1)
    first, _ = world.submit(ANA), world.submit(BEN, min_nodes=3, exclusive=True, time_limit=100)
    wide, small = world.submit(ANA, min_nodes=4, time_limit=5), world.submit(ANA, time_limit=5)
    world.finish(first)
    assert world.shown(wide) == "Resources"
    assert world.shown(small) in ("RUNNING", "Priority")  # by the scheduler's choice, and not the limit's


def test_raising_a_limit_starts_those_that_wait(world):
    add_account(world, "lab", ANA, max_jobs=1)
    ids = [world.submit(ANA) for _ in range(4)]
    set_user(world, ANA, max_jobs=3)
    assert shown(world, *ids) == ["RUNNING"] * 3 + ["AssocMaxJobsLimit"]
    world.restart()
    world.link_all()
    assert shown(world, *ids) == ["RUNNING"] * 3 + ["AssocMaxJobsLimit"]


def test_a_budget_admits_only_what_can_end_within_it(make_world):
    world = make_world(priority={"decayHalfLife": 0})
    add_account(world, "lab", grp_tres_mins={"cpu": 100})
    add_account(world, "team", ANA, BEN, parent="lab")
    first, second = world.submit(ANA, tasks=2, time_limit=40), world.submit(BEN, time_limit=50)
    assert world.shown(second) == "AssocGrpCPUMinutesLimit"
    world.wait(20 * 60)
    world.finish(first)
    assert world.shown(second) == "RUNNING"
    world.restart()
    world.link_all()
    third = world.submit(ANA, time_limit=11)
    assert "account lab has used or committed 90 CPU-minutes" in limits.explain(world.state, world.job(third))
    set_account(world, "lab", clear_usage=True)
    world.wait(1)
    assert world.shown(third) == "RUNNING"


def test_an_unsafe_budget_ends_jobs_when_it_is_spent(make_world):
    world = make_world(enforcement={"safe": False})
    add_qos(world, "quota", grp_tres_mins={"cpu": 10}, flags=("NoDecay",))
    job, free = world.submit(qos="quota", tasks=2), world.submit()
    world.wait(290)
    assert world.shown(job) == "RUNNING"
    world.wait(30)
    assert shown(world, job, free, world.submit(qos="quota")) == [
        "TIMEOUT",
        "RUNNING",
        "QOSGrpCPUMinutesLimit",
    ]


def test_room_for_run_minutes_comes_with_time(world):
    add_account(world, "lab", ANA, grp_tres_run_mins={"cpu": 100})
    world.submit(ANA, time_limit=80)
    second = world.submit(ANA, time_limit=30)
    world.wait(9 * 60)
    assert world.shown(second) == "AssocGrpCPURunMinutesLimit"
    world.wait(2 * 60)
    assert world.shown(second) == "RUNNING"


def test_partitions_admit_groups_by_name_or_number(make_world):
    world = make_world(partition={"allowGroups": ["hpc", 77], "denyGroups": ["guests"]})
    assert refusal(lambda: world.submit(ANA)).code is ErrorCode.GROUP_NOT_ALLOWED
    refusal(lambda: world.submit(Identity(7, 77, "guest", "guests")))
    members = (
        ROOT,
        Identity(5, 1, "a", "a", (1, 9), group_names=("a", "hpc")),
        Identity(6, 1, "b", "b", (77,)),
    )
    assert [world.shown(world.submit(member)) for member in members] == ["RUNNING"] * 3


def test_an_allowed_account_cannot_be_claimed_by_naming_it(make_world):
    world = make_world(partition={"allowAccounts": ["Lab"]})
    add_account(world, "lab")
    add_account(world, "team", ANA, parent="lab")
    add_account(world, "other", BEN)
    ids = [world.submit(user, account="team") for user in (ANA, BEN, CAL)]
    assert shown(world, *ids) == ["RUNNING", "AccountNotAllowed", "AccountNotAllowed"]
    edit(world, accounts.AddUsers(("ben",), ("team",)))
    assert world.shown(ids[1]) == "RUNNING"


def test_a_partition_widens_a_job_to_its_least_nodes_and_cpus_for_its_memory(make_world):
    world = make_world(partition={"minNodes": 2, "maxMemoryPerCpu": "1000Mi"})
    job = world.job(world.submit(tasks=2, memory_per_node=2500))
    assert [len(share.cpus) for share in job.allocation] == [3, 3]
    assert world.shown(world.submit()) == "PartitionNodeLimit"


def test_a_job_of_several_partitions_takes_the_first_room_under_either_qos(make_world):
    world = make_world(partitions=[{"name": name, "nodeSets": ["n"], "qos": name} for name in "ab"])
    for name in "ab":
        add_qos(world, name, grp_jobs=1)
    ids = [world.submit(partition="a,b") for _ in range(4)]
    assert shown(world, *ids) == ["RUNNING"] * 2 + ["QOSGrpJobsLimit"] * 2
    world.finish(next(id for id in ids if world.job(id).spec.partition == "b"))
    set_qos(world, "b", grp_jobs=2)
    assert [(world.shown(id), world.job(id).spec.partition) for id in ids[2:]] == [("RUNNING", "b")] * 2


def test_an_accounts_list_cannot_lose_the_default_qos_of_a_user_beneath_it(world):
    add_qos(world, "debug")
    add_account(world, "lab", ANA)
    set_user(world, ANA, default_qos="debug")
    assert "U = ana" in refusal(lambda: set_account(world, "root", qos=("-debug",))).detail


def test_a_qos_that_is_made_again_has_a_fresh_quota(world):
    def grant():
        add_qos(world, "grant", flags=("NoDecay",), grp_tres_mins={"cpu": 10})
        return world.submit(qos="grant", time_limit=10)

    first = grant()
    world.now += 300
    world.finish(first)
    edit(world, accounts.DeleteQos(("grant",)))
    assert world.shown(grant()) == "RUNNING"
