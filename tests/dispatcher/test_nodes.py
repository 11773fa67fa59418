"""Nodes that fall silent, come back, or change."""

import pytest
import sqlalchemy as sa

from batchyard.model.errors import RequestError
from batchyard.model.job import JobState
from batchyard.store import schema
from batchyard.transport import orders, requests
from tests.dispatcher.world import ROOT, manifest, named


def attempts(world, job):
    return [row.state.value for row in world.rows(job)]


def test_a_lost_nodes_job_runs_elsewhere_and_its_old_attempt_is_killed_on_return(world):
    job = world.submit()
    world.cut("n1")
    world.wait(55)
    assert attempts(world, job) == ["RUNNING"]
    world.wait(10)
    assert (attempts(world, job), world.job(job).nodes) == (["NODE_FAIL", "RUNNING"], ["n2"])
    world.link_all()
    assert (world.nodes["n1"].jobs, world.state.nodes["n1"].usable, world.shown(job)) == ({}, True, "RUNNING")


def test_a_job_that_must_not_run_twice_fails_with_its_node(world):
    job = world.submit(requeue=False)
    world.cut("n1")
    world.wait(70)
    assert attempts(world, job) == ["NODE_FAIL"]


def test_no_kill_goes_on_without_the_lost_node(world):
    job = world.submit(min_nodes=3, no_kill=True)
    world.cut("n2")
    world.wait(70)
    assert (world.shown(job), world.job(job).nodes) == ("RUNNING", ["n1", "n3"])


def test_when_most_nodes_vanish_nothing_is_requeued_and_the_wait_starts_over(world):
    job = world.submit()
    for name in "n1", "n2", "n3":
        world.cut(name)
    world.wait(600)
    world.link("n2")
    world.link("n3")
    world.wait(50)
    assert attempts(world, job) == ["RUNNING"]
    world.wait(20)
    assert attempts(world, job) == ["NODE_FAIL", "RUNNING"]


def test_setting_a_silent_node_down_gives_it_up_without_witnesses(make_world):
    world = make_world(nodes=1)
    job = world.submit()
    world.cut("n1")
    world.ask(requests.SetNodes(("n1",), "down", "unplugged"), ROOT)
    world.wait(50)
    assert world.shown(job) == "COMPLETING"
    world.wait(20)
    assert attempts(world, job) == ["NODE_FAIL", "PENDING"]


def test_a_reboot_requeues_at_once_up_to_the_cap(make_world):
    world = make_world(nodes=1, jobs={"maxRequeues": 2})
    job = world.submit()
    for _ in range(3):
        world.cut("n1")
        world.nodes["n1"].reboot()
        world.link_all()
    assert (world.job(job).attempt, world.shown(job)) == (3, "JobHoldMaxRequeue")


def test_a_node_with_a_new_spool_waits_until_its_predecessor_is_fenced(make_world):
    world = make_world(nodes=1)
    job = world.submit()
    world.cut("n1")
    world.nodes["n1"].reboot()
    world.nodes["n1"].spool = "another"
    world.link_all()
    assert world.job(job).attempt == 0
    world.wait(70)
    world.link_all()
    assert attempts(world, job) == ["NODE_FAIL", "RUNNING"]


def test_a_job_that_ended_while_the_dispatcher_was_away_keeps_its_end_despite_its_limit(world):
    job = world.submit(time_limit=1)
    world.restart()
    world.now += 30
    world.nodes["n1"].finish(job, 0, status=3 << 8)
    world.now += 600
    world.tick(0.2)
    world.link_all()
    (row,) = world.rows(job)
    assert (row.state, row.status, row.ended - row.started) == (JobState.FAILED, 3 << 8, 30)


def test_a_script_waits_for_every_prolog_and_a_failed_one_drains_and_requeues(make_world):
    world = make_world(containers={"prolog": "/prolog"})
    job = world.submit(min_nodes=2, requeue=False)
    world.nodes["n1"].report(orders.JobReady(job, 0))
    world.settle()
    assert (world.shown(job), world.nodes["n1"].running()) == ("CONFIGURING", [])
    world.nodes["n2"].outbox.append(orders.NodeFault("Prolog error"))
    world.nodes["n2"].end(job, 0, setup_failed=True)
    world.settle()
    assert (world.state.nodes["n2"].reason, world.job(job).nodes) == ("Prolog error", ["n1", "n3"])


def test_a_node_cannot_end_a_job_that_is_not_on_it(world):
    job = world.submit()
    world.nodes["n2"].report(orders.StepEnded(job, 0, -5, 0))
    world.nodes["n2"].report(orders.JobEnded(job, 0))
    world.settle()
    assert world.shown(job) == "RUNNING"


def test_a_drain_outlives_a_restart(world):
    world.ask(requests.SetNodes(("n1",), "drain", "fan"), ROOT)
    world.restart()
    world.link_all()
    assert (world.job(world.submit()).nodes, world.state.nodes["n1"].reason) == (["n2"], "fan")


def test_a_removed_node_finishes_its_job_first_and_capacity_is_recorded(make_world):
    world = make_world(nodes=2)
    job = world.submit(required_nodes=("n2",))
    world.manifest = manifest(nodes=1, cpus=16)
    world.ask(requests.Reconfigure(), ROOT)
    world.wait(1)
    assert world.shown(job) == "RUNNING"
    assert world.shown(world.submit(tasks=16)) == "RUNNING"
    world.finish(job)
    world.wait(1)
    with world.engine.connect() as connection:
        log = [(row.node, row.state, row.cpus) for row in connection.execute(sa.select(schema.node_events))]
    assert log[-3:] == [("n1", "up", 16), ("n2", "drain", 8), ("n2", "removed", 8)]


def test_the_scheduler_plugin_cannot_change_without_a_restart(world):
    world.manifest = manifest(scheduler={"plugin": "other"})
    with pytest.raises(RequestError, match="scheduler plugin or its options needs a restart"):
        world.ask(requests.Reconfigure(), ROOT)


def test_a_shutdown_requeues_what_it_may_and_cancels_the_rest(world):
    again, once = world.submit(), world.submit(requeue=False)
    world.ask(requests.Quiesce(), ROOT)
    assert (world.job(again).state, world.job(once).state) == (JobState.PENDING, JobState.CANCELLED)
    world.restart()
    world.link_all()
    assert world.shown(again) == "RUNNING"


def test_a_cancel_wins_over_a_requeue_that_waits_for_a_silent_node(world):
    job = world.submit()
    world.cut("n1")
    world.ask(requests.Requeue(named(job)))
    world.ask(requests.Cancel(named(job)))
    world.link_all()
    assert attempts(world, job) == ["CANCELLED"]
