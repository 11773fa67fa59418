import pytest

from batchyard.model.errors import RequestError
from batchyard.model.job import JobChange, JobRef
from batchyard.model.reservation import ReservationChange
from batchyard.plugins.registry import PluginError
from batchyard.transport import requests
from tests.dispatcher.world import ROOT, manifest, named, submission

TWO_QUEUES = {
    "nodeSets": [{"name": name, "replicas": 2, "cpus": 8, "memory": "16000Mi"} for name in "ab"],
    "partitions": [{"name": "a", "nodeSets": ["a"], "default": True}, {"name": "b", "nodeSets": ["b"]}],
}


def whole(world, nodes, minutes, **fields):
    return world.submit(min_nodes=nodes, exclusive=True, time_limit=minutes, **fields)


def why(world, id):
    return world.ask(requests.Explain(JobRef.parse(str(id)))).sentence


def expected(world):
    """Minutes from now, and nodes."""
    jobs = world.ask(requests.GetJobs(forecast=True)).jobs
    return {j.id: ((j.expected_start - world.now) / 60, j.expected_nodes) for j in jobs if j.expected_start}


def test_only_a_job_that_ends_in_time_overtakes(world):
    whole(world, 3, 10)
    jobs = [whole(world, 4, 10), *(world.submit(time_limit=minutes) for minutes in (11, 0, 10))]
    assert [world.shown(id) for id in jobs] == ["Resources", "Priority", "Priority", "RUNNING"]


def test_fifo_lets_nothing_overtake_and_forecasts_accordingly(make_world):
    world = make_world(scheduler={"plugin": "fifo"})
    whole(world, 3, 10)
    wide, short = whole(world, 4, 10), world.submit(time_limit=1)
    assert expected(world) == {wide: (10, "n[1-4]"), short: (20, "n1")}


def test_a_long_job_may_have_what_the_waiting_one_leaves_over(make_world):
    world = make_world(nodes=1)
    world.submit(tasks=4, time_limit=10)
    jobs = [world.submit(tasks=tasks, time_limit=60) for tasks in (6, 3, 2, 1)]
    assert [world.shown(id) for id in jobs] == ["Resources", "Priority", "RUNNING", "Priority"]


def test_memory_and_gpus_are_booked_too(make_world):
    world = make_world(nodes=1, gpus=2)
    world.submit(gpus_per_node=1, time_limit=10)
    world.submit(gpus_per_node=2, memory_per_node=15_000, time_limit=10)
    later = [
        world.submit(time_limit=60, **asked)
        for asked in ({"gpus_per_node": 1}, {"memory_per_node": 1001}, {"memory_per_node": 1000})
    ]
    assert [world.shown(id) for id in later] == ["Priority", "Priority", "RUNNING"]


@pytest.mark.parametrize(("options", "shown"), [({}, "Priority"), ({"reservations": 1}, "RUNNING")])
def test_the_second_in_line_is_safe_unless_only_one_is_booked(make_world, options, shown):
    world = make_world(scheduler={"options": options})
    whole(world, 2, 100), whole(world, 1, 10)
    whole(world, 4, 10), whole(world, 2, 10)
    assert world.shown(whole(world, 1, 50)) == shown


def test_a_job_with_no_limit_never_overtakes_onto_booked_nodes(world):
    whole(world, 3, 0), whole(world, 4, 0)
    assert [world.shown(world.submit(time_limit=minutes)) for minutes in (0, 600)] == ["Priority", "RUNNING"]


def test_a_longer_limit_on_a_running_job_opens_a_gap(world):
    first = whole(world, 3, 10)
    whole(world, 4, 10)
    later = world.submit(time_limit=30)
    world.ask(requests.Update(named(first), JobChange(time_limit=30)), ROOT)
    assert world.shown(later) == "RUNNING"


def test_short_jobs_beyond_the_depth_still_run_before_maintenance(make_world):
    world = make_world(scheduler={"options": {"depth": 3}})
    start = int(world.now) + 3600
    change = ReservationChange(start, start + 3600, nodes=tuple(world.nodes), users=("root",))
    world.ask(requests.Reserve("fix", change, create=True), ROOT)
    long = [world.submit(time_limit=90) for _ in range(5)]
    assert [world.shown(id) for id in (long[-1], world.submit(time_limit=59))] == [
        "ReqNodeNotAvail",
        "RUNNING",
    ]
    assert why(world, long[0]) == (
        "Job 1 waits because its time limit would run into reservation fix; "
        "going by time limits, it starts within 2 hours on n1."
    )
    world.wait(7210)
    assert {world.shown(id) for id in long} == {"RUNNING"}


def test_a_job_that_waits_out_a_reservation_keeps_its_other_nodes(world):
    now = int(world.now)
    change = ReservationChange(now, now + 600, nodes=("n1", "n2", "n3"), users=("root",))
    world.ask(requests.Reserve("fix", change, create=True), ROOT)
    whole(world, 4, 10)
    assert [world.shown(world.submit(time_limit=minutes)) for minutes in (11, 10)] == ["Priority", "RUNNING"]


def test_a_long_queue_in_one_partition_hides_no_gap_in_another(make_world):
    world = make_world(scheduler={"options": {"depth": 3}}, **TWO_QUEUES)
    for _ in range(6):
        whole(world, 2, 10)
    whole(world, 1, 10, partition="b"), whole(world, 2, 10, partition="b")
    assert world.shown(world.submit(time_limit=5, partition="b")) == "RUNNING"


def test_every_job_that_waits_for_a_drained_node_says_so(world):
    world.ask(requests.SetNodes(("n1",), "drain", "fan"), ROOT)
    ids = world.ask(requests.Submit(submission(required_nodes=("n1",)).submissions * 700)).ids
    assert {world.shown(id) for id in ids} == {"ReqNodeNotAvail"}
    world.ask(requests.SetNodes(("n1",), "resume"), ROOT)
    assert [world.shown(id) for id in ids[7:]] == ["RUNNING", "Resources", *["Priority"] * 691]


def test_responsive_takes_the_shortest_until_a_job_has_waited_long_enough(make_world):
    world = make_world(nodes=1, scheduler={"plugin": "responsive", "options": {"maxWait": 30}})
    running, long, short = (whole(world, 1, minutes) for minutes in (60, 600, 50))
    world.finish(running)
    assert world.shown(short) == "RUNNING"
    world.wait(30 * 60 + 1)
    shortest = whole(world, 1, 1)
    world.finish(short)
    assert (world.shown(long), world.shown(shortest)) == ("RUNNING", "Resources")


@pytest.mark.parametrize(
    ("scheduler", "message"),
    [
        ({"options": {"dept": 3}}, "unknown field `dept`; its options are: depth, reservations"),
        ({"options": {"depth": 0}}, ">= 1"),
        ({"plugin": "fifo", "options": {"depth": 3}}, "its options are: none"),
        ({"plugin": "responsive", "options": {"maxWait": "soon"}}, "'soon'"),
        ({"plugin": "responsive", "options": {"maxWait": "UNLIMITED"}}, "no job waits for ever"),
    ],
)
def test_a_bad_option_stops_the_start(make_world, scheduler, message):
    with pytest.raises(PluginError, match=message):
        make_world(scheduler=scheduler)


def test_other_options_need_a_restart(world):
    world.manifest = manifest(scheduler={"options": {"depth": 7}})
    with pytest.raises(RequestError, match="options needs a restart"):
        world.ask(requests.Reconfigure(), ROOT)


def test_a_job_in_two_partitions_runs_once_in_the_first_with_room(make_world):
    world = make_world(**TWO_QUEUES)
    _, in_b = whole(world, 2, 20), whole(world, 2, 10, partition="b")
    either = whole(world, 2, 10, partition="a,b")
    assert (world.job(either).shown_partition, expected(world)) == ("a,b", {either: (10, "b[1-2]")})
    world.restart(), world.link_all()
    world.finish(in_b)
    assert (world.job(either).shown_partition, world.job(either).nodes) == ("b", ["b1", "b2"])
    assert [row.spec.partition for row in world.rows(either)] == ["b"]


def test_an_update_keeps_or_replaces_the_partitions(make_world):
    world = make_world(**TWO_QUEUES)
    id = world.submit(partition="a,b", hold=True)
    for change, shown in ({"name": "x"}, "a,b"), ({"partition": "a"}, "a"), ({"partition": "b,a,b"}, "b,a"):
        assert not world.ask(requests.Update(named(id), JobChange(**change))).failures
        assert world.job(id).shown_partition == shown
    with pytest.raises(RequestError, match="invalid partition specified: c"):
        world.submit(partition="a,c")


def test_a_trial_starts_behind_the_queue_or_in_a_gap_and_queues_nothing(world):
    whole(world, 3, 10), whole(world, 4, 10)
    for minutes, wait in (60, 1200), (5, 0):
        trial = requests.Submit(submission(time_limit=minutes).submissions, test_only=True)
        assert world.ask(trial).started.started - world.now == wait
    assert len(world.state.queue) == 2


def test_each_wait_is_explained(make_world):
    world = make_world(partition={"maxTime": 60})
    running, first, second = whole(world, 3, 10), whole(world, 4, 10), world.submit(time_limit=30)
    world.wait(120)
    assert [why(world, id) for id in (running, first, second)] == [
        "Job 1 is not waiting: it has run on n[1-3] for 2 minutes.",
        "Job 2 waits because it needs 4 CPUs and 400 MiB on 4 whole nodes, and that much is not free; "
        "going by time limits, it starts within 8 minutes on n[1-4].",
        "Job 3 waits because job 2 is ahead of it; going by time limits, it starts within 18 minutes on n1.",
    ]
    for fields, cause in [
        ({"hold": True}, "it is held; `scontrol release 4` lets it go"),
        ({"time_limit": 90}, "it asks for 1 hour 30 minutes, and partition main allows 1 hour"),
        ({"begin": int(world.now) + 86400}, "its begin time is 1 day away"),
    ]:
        assert why(world, world.submit(**fields)).endswith(f" waits because {cause}.")
    world.finish(running), world.wait(400)
    assert running not in world.state.jobs
    assert why(world, running) == "Job 1 is not waiting: it ended 7 minutes ago as COMPLETED."
    with pytest.raises(RequestError, match="no job 99"):
        why(world, 99)


def test_after_a_restart_the_first_nodes_back_do_not_go_to_later_jobs(world):
    whole(world, 1, 10, required_nodes=("n4",))
    wide, later = whole(world, 4, 10), world.submit(time_limit=60)
    world.restart()
    for name in "n1", "n2", "n4":
        world.link(name), world.settle()
    assert (world.shown(wide), world.shown(later)) == ("Resources", "Priority")
    world.wait(11)
    assert world.shown(later) == "RUNNING"


def test_a_forecast_counts_a_job_in_several_partitions_once(make_world):
    partitions = [{"name": name, "nodeSets": ["n"], "default": name == "a"} for name in "abc"]
    world = make_world(nodes=1, partitions=partitions)
    jobs = [whole(world, 1, 10, partition="a,b,c") for _ in range(4)]
    assert [expected(world)[id][0] for id in jobs[1:]] == [10, 20, 30]
