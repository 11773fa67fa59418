import pytest

from batchyard.model.errors import RequestError
from batchyard.model.image import Image
from batchyard.model.job import JobRef
from batchyard.transport import orders, requests
from tests.dispatcher.world import ROOT, named

POWER = {"suspendProgram": "/off", "resumeProgram": "/on", "idleSeconds": 100, "resumeTimeout": 200}
IMAGE = Image("/image.sif")


@pytest.fixture
def world(make_world):
    return make_world(nodes=3, awake=1, power=POWER)


def powers(world):
    return [node.power.value for node in world.state.nodes.values()]


def runs(world):
    return [(run.program, *run.arguments) for run in world.programs]


def boot(world, job, *names):
    for name in names:
        world.link(name)
    world.settle()
    for name in world.job(job).nodes:
        world.nodes[name].report(orders.JobReady(job, world.job(job).attempt))
    world.settle()


def test_nodes_wake_only_for_work_that_the_awake_cannot_take_and_sleep_again(world):
    world.finish(world.submit())
    assert (powers(world), runs(world)) == (["on", "asleep", "asleep"], [])
    job = world.submit(min_nodes=3, time_limit=1)
    world.wait(150)
    assert (world.shown(job), runs(world)) == ("CONFIGURING", [("/on", "n[2-3]")])
    boot(world, job, "n2", "n3")
    world.wait(50)
    assert (world.shown(job), world.ask(world.step(job)).addresses[2].host) == ("RUNNING", "n3")
    world.finish(job)
    world.wait(110)
    assert (powers(world), runs(world)[1:]) == (["on", "suspending", "suspending"], [("/off", "n[2-3]")])
    for name in "n2", "n3":
        world.cut(name)
        world.nodes[name].reboot()
    world.wait(100)
    assert [node.availability for node in world.state.nodes.values()] == ["up", "asleep", "asleep"]
    again = world.submit(min_nodes=3)
    boot(world, again, "n2", "n3")
    assert (world.shown(again), world.job(again).attempt) == ("RUNNING", 0)


def test_a_node_that_never_boots_has_its_job_requeued_and_is_powered_off(world):
    job = world.submit(min_nodes=2, requeue=False)
    world.wait(210)
    assert (world.job(job).attempt, world.job(job).nodes) == (1, ["n1", "n3"])
    assert runs(world) == [("/on", "n2"), ("/off", "n2"), ("/on", "n3")]


def test_a_job_cancelled_while_its_node_boots_ends_without_it(world):
    job = world.submit(min_nodes=2)
    world.ask(requests.Cancel(named(job)))
    world.wait(1)
    assert world.shown(job) == "CANCELLED"


def test_a_restart_while_a_node_boots_runs_the_program_again(world):
    job = world.submit(min_nodes=2)
    world.restart()
    boot(world, job, "n1", "n2")
    assert (world.shown(job), runs(world)) == ("RUNNING", [("/on", "n2")] * 2)


def test_a_node_that_stays_on_is_used_again(world):
    job = world.submit(min_nodes=2)
    boot(world, job, "n2")
    world.finish(job)
    world.wait(150)
    assert world.shown(world.submit(min_nodes=2)) == "RUNNING"


def test_a_lone_idle_node_that_dies_is_powered_off_and_can_be_woken_again(make_world):
    world = make_world(nodes=1, awake=0, power=POWER)
    job = world.submit()
    boot(world, job, "n1")
    world.finish(job)
    world.cut("n1")
    world.wait(200)
    assert (powers(world), world.shown(world.submit())) == (["asleep"], "CONFIGURING")


def boot_and_report(world, job, name, **findings):
    """As a real node does, it has set the job up before its checks have ended."""
    world.link(name)
    node = world.nodes[name]
    node.heartbeat = orders.Heartbeat(0.0, checking=True)
    world.settle()
    node.report(orders.JobReady(job, world.job(job).attempt))
    world.settle()
    assert world.shown(job) == "CONFIGURING"
    node.obeyed.clear()
    node.outbox.append(orders.Heartbeat(0.0, **findings))
    world.settle()
    if any(isinstance(order, orders.StartJob) for order in node.obeyed):
        node.report(orders.JobReady(job, world.job(job).attempt))
    world.wait(1)


@pytest.mark.parametrize(
    "findings",
    [{"health": orders.Finding(1, "sick")}, {"gpu_shortage": "no GPU"}, {"image_problem": "no Apptainer"}],
)
def test_a_job_leaves_a_node_that_wakes_unfit_for_it(make_world, findings):
    sets = [{"name": name, "replicas": 1, "minReplicas": 0, "cpus": 1, "memory": "1Gi"} for name in "ab"]
    world = make_world(
        nodeSets=sets, partition={"nodeSets": ["a", "b"]}, power=POWER, healthCheck={"program": "/check"}
    )
    job = world.submit(image=IMAGE, requeue=False)
    boot_and_report(world, job, "a1", **{"image_problem": ""} | findings)
    boot_and_report(world, job, "b1", image_problem="")
    assert (world.shown(job), list(world.launches)) == ("RUNNING", [(job, 1, -5, "b1")])


def test_jobs_that_were_accepted_on_a_wrong_guess_fail_with_the_cause(make_world):
    world = make_world(nodes=3, awake=0, power=POWER)
    jobs = [world.submit(image=IMAGE), world.submit(image=IMAGE, hold=True)]
    boot_and_report(world, jobs[0], "n1", image_problem="no Apptainer")
    cause = "no node of partition main can run images; on n1, no Apptainer"
    for job in jobs:
        assert world.ask(requests.Explain(JobRef(job))).sentence.endswith(f"as FAILED, because {cause}.")
    assert runs(world) == [("/on", "n1")]
    world.wait(110)
    world.cut("n1")
    world.wait(100)
    with pytest.raises(RequestError, match=cause):
        world.submit(image=IMAGE)
    world.ask(requests.Reconfigure(), ROOT)
    assert world.shown(world.submit(image=IMAGE)) == "CONFIGURING"


@pytest.mark.parametrize("settings", [{"awake": 1}, {"awake": 0, "images": {"plugin": "none"}}])
def test_a_node_that_has_never_been_up_is_not_trusted_against_the_evidence(make_world, settings):
    with pytest.raises(RequestError, match="no node of partition main can run images"):
        make_world(power=POWER, **settings).submit(image=IMAGE)


def test_an_administrator_wakes_a_node_and_puts_it_to_sleep(world):
    def switch(order, *names):
        world.ask(requests.SetNodes(names, order), ROOT)
        world.settle()

    switch("power_up", "n2")
    job = world.submit(required_nodes=("n2",))
    boot(world, job, "n2")
    for names, problem in (("n3", "n2"), "n2 has a job"), (("n1",), "n1 is always awake"):
        with pytest.raises(RequestError, match=problem):
            switch("power_down", *names)
    world.finish(job)
    switch("power_down", "n2", "n3")
    assert (powers(world), runs(world)) == (["on", "suspending", "asleep"], [("/on", "n2"), ("/off", "n2")])
