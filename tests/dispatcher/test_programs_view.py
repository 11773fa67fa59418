"""What programs such as the operator rely on: origins, news, and drains of their own."""

from batchyard.model import indexes
from batchyard.model.job import ArraySpec
from batchyard.transport import requests
from tests.dispatcher.world import OTHER, ROOT


def test_an_origin_is_one_job_even_after_it_is_forgotten(world):
    job = world.submit(origin="uid-1")
    assert world.submit(origin="uid-1") == job
    world.finish(job)
    world.wait(2000)
    world.restart()
    assert (world.submit(origin="uid-1"), world.state.jobs) == (job, {})
    assert world.submit(OTHER, origin="uid-1") != job


def test_a_watcher_hears_of_what_changed_and_of_everything_after_a_restart(world):
    array = world.submit(origin="a", array=ArraySpec(indexes.parse("1-3"), 1))
    world.submit(origin="b")
    news = world.ask(requests.Watch())
    assert (news.whole, len(news.summaries)) == (True, 2)
    watching = world.post(requests.Watch(news.cursor))
    world.submit()
    assert watching not in world.replies
    world.finish(world.state.families[array].holder(1).id, 256)
    news = world.replies[watching]
    while world.state.news.cursor != news.cursor:
        news = world.ask(requests.Watch(news.cursor))
    (summary,) = news.summaries
    assert (summary.job.array_task, summary.tasks) == (2, {"FAILED": 1, "RUNNING": 1, "PENDING": 1})
    world.restart()
    assert world.ask(requests.Watch(news.cursor)).whole


def test_a_program_neither_overrides_nor_undoes_a_persons_drain(world):
    def drained():
        return {name: node.reason for name, node in world.state.nodes.items() if node.drain}

    world.ask(requests.SetNodes(("n1",), "drain", "fan"), ROOT)
    world.ask(requests.SetNodes(("n1", "n2", "n3"), "drain", "update", "operator"), ROOT)
    world.ask(requests.SetNodes(("n2",), "drain", "disk"), ROOT)
    assert drained() == {"n1": "fan", "n2": "disk", "n3": "update"}
    world.ask(requests.SetNodes(("n1", "n2", "n3"), "undrain", tag="operator"), ROOT)
    assert drained() == {"n1": "fan", "n2": "disk"}


def test_a_node_that_is_known_to_be_gone_gives_up_its_jobs_at_once(world):
    job = world.submit()
    node = world.state.nodes[world.job(job).nodes[0]]
    world.ask(requests.Evacuate(node.name, node.incarnation, gone=True), ROOT)
    world.cut(node.name)
    world.ask(requests.Evacuate(node.name, "an earlier one", gone=True), ROOT)
    assert world.job(job).attempt == 0
    world.nodes[node.name].reboot()
    world.ask(requests.Evacuate(node.name, node.incarnation, gone=True), ROOT)
    assert (world.job(job).attempt, node.lost) == (1, True)


def test_an_evacuated_node_stops_its_jobs_and_they_are_requeued(world):
    job = world.submit()
    node = world.state.nodes[world.job(job).nodes[0]]
    world.ask(requests.Evacuate(node.name, node.incarnation), ROOT)
    assert (world.job(job).attempt, node.lost) == (1, False)
