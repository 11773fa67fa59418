import pytest
from msgspec.structs import replace

from batchyard.model import indexes
from batchyard.model.job import ArraySpec
from batchyard.store.backup import back_up, restore
from batchyard.store.term import resign
from batchyard.transport import requests
from batchyard.transport.tls import Peer, Role
from tests.dispatcher.world import ROOT, manifest, named


def test_a_restore_kills_no_running_job_and_runs_none_again(world, tmp_path):
    still_running, ended_since = world.submit(), world.submit()
    started_since = world.submit(hold=True)
    array = world.submit(hold=True, array=ArraySpec(indexes.parse("1-3"), 1))
    back_up(world.engine, tmp_path / "backup")
    world.finish(ended_since)
    world.ask(requests.Release(named(started_since, array)))
    unknown = world.submit(min_nodes=2)
    step = world.ask(world.step(unknown)).step
    running = {name: node.running() for name, node in world.nodes.items()}

    resign(world.engine, world.epoch)
    restore(world.engine, tmp_path / "backup")
    world.restart()
    world.link_all()
    assert {name: node.running() for name, node in world.nodes.items()} == running
    assert sorted(f"{job.ref} {world.shown(job.id)}" for job in world.state.queue.values()) == [
        f"{still_running} RUNNING",
        f"{ended_since} JobHeldAdmin",
        f"{started_since} RUNNING",
        f"{array}_1 RUNNING",
        f"{array}_[2-3] JobHeldUser",
        f"{unknown} RUNNING",
    ]
    assert world.submit() > 100_000
    world.restart()
    world.link_all()
    assert world.ask(requests.GetStep(unknown, 0, step.id)).step.busy_nodes == ("n1", "n2")
    world.finish(unknown, 256)
    assert [row.state for row in world.rows(unknown)] == ["FAILED"]


@pytest.mark.parametrize("role", [Role.NODE, Role.LOGIN])
def test_a_jobs_next_step_waits_for_its_node_to_return_after_a_restore(world, tmp_path, role):
    held_by_the_restore = world.submit()
    back_up(world.engine, tmp_path / "backup")
    unknown = world.submit()

    resign(world.engine, world.epoch)
    restore(world.engine, tmp_path / "backup")
    world.restart()
    calls = [world.post(world.step(job), peer=Peer(role, "n1")) for job in (held_by_the_restore, unknown)]
    world.settle()
    assert not world.replies
    world.link_all()
    assert [world.replies[call].step.job for call in calls] == [held_by_the_restore, unknown]


def test_a_step_is_not_missed_or_its_id_reused_while_only_some_nodes_have_returned(world, tmp_path):
    wide, narrow = world.submit(min_nodes=2), world.submit()
    world.ask(world.step(wide))
    for name in world.job(wide).nodes:
        world.nodes[name].finish(wide, 0, step=0)
    live = world.ask(world.step(narrow)).step
    back_up(world.engine, tmp_path / "backup")

    resign(world.engine, world.epoch)
    restore(world.engine, tmp_path / "backup")
    world.restart()
    world.link("n2")
    world.settle()
    calls = world.post(requests.GetStep(narrow, 0, live.id)), world.post(world.step(wide))
    world.settle()
    assert not world.replies
    world.link_all()
    assert [world.replies[call].step.id for call in calls] == [live.id, 1]


def test_a_restore_keeps_the_jobs_of_nodes_that_were_added_after_the_backup(world, tmp_path):
    back_up(world.engine, tmp_path / "backup")
    larger = replace(world.manifest.spec.node_sets[0], replicas=len(world.nodes) + 1)
    world.manifest = replace(world.manifest, spec=replace(world.manifest.spec, node_sets=(larger,)))
    world.restart()
    world.link_all()
    job = world.submit(min_nodes=len(world.nodes))

    resign(world.engine, world.epoch)
    restore(world.engine, tmp_path / "backup")
    world.restart()
    world.link_all()
    assert world.shown(job) == "RUNNING"
    assert len(world.state.jobs[job].busy_nodes) == larger.replicas


def test_a_restore_keeps_the_job_of_a_node_that_is_being_removed(world, tmp_path):
    job = world.submit(min_nodes=4)
    world.manifest = manifest(nodes=3)
    world.ask(requests.Reconfigure(), ROOT)
    back_up(world.engine, tmp_path / "backup")

    resign(world.engine, world.epoch)
    restore(world.engine, tmp_path / "backup")
    world.restart()
    world.tick(1)
    world.link_all()
    assert world.shown(job) == "RUNNING"
