from batchyard.model.filters import JobFilter
from batchyard.model.job import JobRef, JobState
from batchyard.model.step import EXTERN_STEP
from batchyard.transport import orders, requests


def log_in(world, job, name):
    node = world.nodes[name]
    node.jobs[job, 0]["steps"][EXTERN_STEP] = True
    if node.linked:
        node.outbox.append(orders.LoginBegan(job, 0))
    world.settle()


def test_logins_on_two_nodes_are_one_step_even_if_the_dispatcher_missed_one(world):
    job = world.submit(min_nodes=2)
    first, second = world.job(job).nodes
    log_in(world, job, first)
    world.restart()
    log_in(world, job, second)
    world.link_all()
    world.wait(600)  # no srun attends it
    assert world.state.steps[job][EXTERN_STEP].busy_nodes == (first, second)
    assert world.ask(world.step(job)).step.id == 0

    for name in first, second:
        world.nodes[name].finish(job, 0, EXTERN_STEP)
    world.finish(job)
    past = world.history(requests.GetHistory(JobFilter((JobRef(job),)), steps=True))
    (step,) = (step for step in past.steps if step.id == EXTERN_STEP)
    assert (step.nodes, step.state) == ([first, second], JobState.COMPLETED)


def test_a_node_cannot_begin_a_step_in_a_job_that_is_elsewhere(world):
    job = world.submit()
    stranger = next(node for name, node in world.nodes.items() if name not in world.job(job).nodes)
    stranger.report(orders.LoginBegan(job, 0))
    world.settle()
    assert EXTERN_STEP not in world.state.steps[job]
