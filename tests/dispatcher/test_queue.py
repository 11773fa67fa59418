"""Arrays, dependencies, holds, limits and mail."""

import pytest

from batchyard.model import indexes
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import ArraySpec, Condition, Dependency, EarlySignal, JobChange, JobRef, JobState
from batchyard.transport import orders, requests
from tests.dispatcher.world import ROOT, named


def array(text, throttle=0):
    return ArraySpec(indexes.parse(text), throttle)


def after(kind, *jobs, any_of=False, **more):
    return Dependency(tuple(Condition(kind, job, **more) for job in jobs), any_of)


def queue(world):
    return sorted(f"{job.ref} {world.shown(job.id)}" for job in world.state.queue.values())


def task(world, family, index):
    return world.state.families[family].holder(index).id


def test_a_large_array_is_one_record_and_its_last_task_keeps_its_id(world):
    world.submit(array=array("0-100000"), hold=True)
    assert queue(world) == ["1_[0-100000] JobHeldUser"]
    small = world.submit(array=array("1-3"))
    assert [task(world, small, index) for index in (1, 2, 3)] == [3, 4, 2]


def test_a_throttle_holds_across_split_records_and_can_be_raised(world):
    job = world.submit(array=array("1-6", 2), hold=True)
    world.ask(requests.Release(named(f"{job}_[5-6]")))
    world.ask(requests.Release(named(job)))
    assert queue(world) == ["1_5 RUNNING", "1_6 RUNNING", "1_[1-4] JobArrayTaskLimit"]
    world.finish(task(world, job, 5))
    assert queue(world) == ["1_1 RUNNING", "1_6 RUNNING", "1_[2-4] JobArrayTaskLimit"]
    world.ask(requests.Update(named(job), JobChange(throttle=4)))
    assert queue(world)[:4] == ["1_1 RUNNING", "1_2 RUNNING", "1_3 RUNNING", "1_4 JobArrayTaskLimit"]


def test_cancelling_part_of_an_array_leaves_the_rest(world):
    job = world.submit(array=array("1-9:2"), hold=True)
    world.ask(requests.Cancel(named(f"{job}_[3-5]")))
    assert queue(world) == ["1_[1,7,9] JobHeldUser"]
    assert [str(row.ref) for row in world.rows(job) if row.state is JobState.CANCELLED] == ["1_[3,5]"]


@pytest.mark.parametrize(
    ("kind", "status", "shown"),
    [
        ("afterok", 0, "RUNNING"),
        ("afterok", 256, "DependencyNeverSatisfied"),
        ("afternotok", 0, "DependencyNeverSatisfied"),
        ("afternotok", 256, "RUNNING"),
        ("afterany", 256, "RUNNING"),
    ],
)
def test_a_dependency_is_judged_alike_before_and_after_its_job_is_forgotten(world, kind, status, shown):
    first = world.submit()
    early = world.submit(dependency=after(kind, first))
    assert world.shown(early) == "Dependency"
    world.finish(first, status)
    world.wait(400)
    assert first not in world.state.jobs
    late = world.submit(dependency=after(kind, first))
    world.restart()
    world.link_all()
    assert (world.shown(early), world.shown(late)) == (shown, shown)


def test_afterok_on_an_id_never_issued_is_refused(world):
    with pytest.raises(RequestError, match="no job 99"):
        world.submit(dependency=after("afterok", 99))


def test_any_of_waits_until_one_is_met_or_none_can_be(world):
    first, second = world.submit(), world.submit()
    either = world.submit(dependency=after("afterok", first, second, any_of=True))
    world.finish(first, 256)
    assert world.shown(either) == "Dependency"
    world.finish(second)
    assert world.shown(either) == "RUNNING"


def test_aftercorr_pairs_tasks(world):
    first = world.submit(array=array("1-3"))
    second = world.submit(array=array("1-3"), dependency=after("aftercorr", first))
    world.finish(task(world, first, 2))
    world.finish(task(world, first, 3), 256)
    shown = [world.shown(task(world, second, index)) for index in (1, 2, 3)]
    assert shown == ["Dependency", "RUNNING", "DependencyNeverSatisfied"]


def test_singletons_run_one_at_a_time_in_order(world):
    jobs = [world.submit(dependency=after("singleton", 0)) for _ in range(3)]
    world.finish(jobs[0])
    assert list(map(world.shown, jobs)) == ["COMPLETED", "RUNNING", "Dependency"]


def test_after_counts_its_delay_from_the_start(world):
    later = world.submit(dependency=after("after", world.submit(), delay=2))
    world.wait(110)
    assert world.shown(later) == "Dependency"
    world.wait(20)
    assert world.shown(later) == "RUNNING"


def test_a_chain_that_asks_for_it_is_cancelled_when_its_head_fails(world):
    jobs = [world.submit()]
    for _ in range(3):
        jobs.append(world.submit(dependency=after("afterok", jobs[-1]), kill_on_invalid_dependency=True))
    world.finish(jobs[0], 256)
    assert list(map(world.shown, jobs)) == ["FAILED", "CANCELLED", "CANCELLED", "CANCELLED"]


def test_an_update_cannot_close_a_circle(world):
    first = world.submit(hold=True)
    second = world.submit(dependency=after("afterok", first))
    outcome = world.ask(
        requests.Update(named(first), JobChange(name="x", dependency=after("afterok", second)))
    )
    assert [failure.code for failure in outcome.failures] == [ErrorCode.INVALID_DEPENDENCY]
    assert world.job(first).spec.name == "job"


def test_begin_and_deadline(world):
    now = int(world.now)
    later, too_late = world.submit(begin=now + 50), world.submit(hold=True, time_limit=1, deadline=now + 100)
    assert world.shown(later) == "BeginTime"
    world.wait(60)
    assert (world.shown(later), world.shown(too_late)) == ("RUNNING", "DEADLINE")


def test_the_early_signal_comes_once_and_then_the_limit(world):
    job = world.submit(time_limit=2, signal=EarlySignal(10, 30, batch_only=True))
    world.wait(100)
    world.restart()
    world.link_all()
    world.wait(15)
    signals = [order for order in world.nodes["n1"].obeyed if isinstance(order, orders.SignalSteps)]
    assert ([(each.signal, each.target) for each in signals], world.shown(job)) == (
        [(10, "batch")],
        "RUNNING",
    )
    world.wait(10)
    assert world.shown(job) == "TIMEOUT"


def test_an_administrator_may_raise_a_running_jobs_limit_and_its_owner_may_not(world):
    job = world.submit(time_limit=1)
    longer = requests.Update(named(job), JobChange(time_limit=3))
    assert world.ask(longer).failures[0].code is ErrorCode.ACCESS_DENIED
    assert world.ask(longer, ROOT).affected == 1
    world.wait(170)
    assert world.shown(job) == "RUNNING"


def test_a_requeue_and_a_resize_each_leave_a_row(world):
    job = world.submit(min_nodes=3)
    world.wait(10)
    world.ask(requests.Update(named(job), JobChange(node_count=2)))
    assert not world.state.occupants["n3"]
    world.ask(requests.Requeue(named(job)))
    world.wait(20)
    world.finish(job)
    rows = [(row.state.value, row.attempt, len(row.allocation)) for row in world.rows(job)]
    assert rows == [("RESIZING", 0, 3), ("REQUEUED", 0, 2), ("COMPLETED", 1, 2)]


def test_waiting_for_an_array_ends_with_its_last_task(world):
    job = world.submit(array=array("1-2"))
    waiting = world.post(requests.WaitEnded((JobRef(job),)))
    world.finish(task(world, job, 2), 256)
    assert waiting not in world.replies
    world.finish(task(world, job, 1))
    assert {row.array_task: row.status for row in world.replies[waiting].jobs} == {1: 0, 2: 256}


def test_an_array_is_mailed_about_once(world):
    job = world.submit(array=array("1-2"), mail_events=("BEGIN", "END", "FAIL"), name="a\nb")
    world.finish(task(world, job, 1), 512)
    world.finish(task(world, job, 2))
    assert [mail.arguments[:0:-1] for mail in world.programs] == [
        ("user", "Slurm Array Summary Job_id=1_* (1) Name=a b Began"),
        ("user", "Slurm Array Summary Job_id=1_* (1) Name=a b Failed, Mixed, ExitCode [0-2]"),
    ]


def test_a_full_queue_refuses(make_world):
    world = make_world(jobs={"maxCount": 10})
    world.submit(array=array("1-10"), hold=True)
    with pytest.raises(RequestError, match="at most 10 jobs"):
        world.submit()


def test_an_allocation_that_nobody_attends_is_freed(world):
    kept, left = (world.submit(script=None, attended=True) for _ in range(2))
    for _ in range(3):
        world.wait(50)
        world.ask(requests.Attend(kept))
    assert (world.shown(kept), world.shown(left)) == ("RUNNING", "CANCELLED")


@pytest.mark.parametrize(
    ("change", "cpus"),
    [
        ({"node_count": 3}, [2, 2, 2]),
        ({"tasks_per_node": 1}, [1, 1]),
        ({"cpus": 8}, [4, 4]),
        ({"cpus": 5}, [2, 2]),
    ],
)
def test_an_updated_job_keeps_its_nodes_alike(make_world, change, cpus):
    world = make_world()
    job = world.submit(min_nodes=2, tasks=4, tasks_per_node=2, hold=True)
    world.ask(requests.Update(named(job), JobChange(**change)))
    world.ask(requests.Release(named(job)))
    assert [len(share.cpus) for share in world.job(job).allocation] == cpus
