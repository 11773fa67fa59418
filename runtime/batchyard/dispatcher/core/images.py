"""Keeps jobs and steps that have an image to the nodes that can run one."""

from collections.abc import Iterable

from batchyard.dispatcher.core.state import State
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.image import Image, effective
from batchyard.model.job import Job
from batchyard.model.node import Node


def on_probe(state: State, node: Node, problem: str) -> None:
    if problem == node.image_problem:
        return
    ability_changed = bool(problem) != bool(node.image_problem)
    node.image_problem = problem
    state.changes.nodes[node.name] = node
    if ability_changed and node.name in state.pool.slots:
        state.pool.refresh(node)
        state.fits.clear()
        state.may_schedule = state.image_nodes_changed = True


def tick(state: State) -> None:
    """One look through the queue serves all the nodes that have reported since the last."""
    if state.image_nodes_changed:
        state.image_nodes_changed = False
        state.to_review.update({id: None for id, job in state.queue.items() if job.spec.image})


def check_partition(state: State, partition: str) -> None:
    pool, nodes = state.pool, state.pool.partitions.get(partition, 0)
    if nodes and not nodes & pool.runs_images:
        node = next(pool.each(nodes)).node
        problem = f"no node of partition {partition} can run images; on {node.name}, {node.image_problem}"
        raise RequestError(ErrorCode.CONFIGURATION_UNAVAILABLE, problem)


def check_step(state: State, job: Job, image: Image, nodes: Iterable[str]) -> None:
    check(image)
    if effective(job.spec.image, image):
        for node in (state.nodes[name] for name in nodes):
            if node.image_problem:
                problem = f"{node.name} cannot run images: {node.image_problem}"
                raise RequestError(ErrorCode.INVALID_REQUEST, problem)
    elif image.source is None:
        raise RequestError(ErrorCode.INVALID_REQUEST, "neither the step nor its job has a --container-image")


def check(image: Image) -> None:
    try:
        image.check()
    except ValueError as error:
        raise RequestError(ErrorCode.INVALID_REQUEST, str(error)) from None
