"""Keeps jobs and steps that have an image to the nodes that can run one."""

from collections.abc import Iterable

from batchyard.dispatcher.core.state import State
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.image import Image, effective
from batchyard.model.job import Job
from batchyard.model.node import Node, Power
from batchyard.plugins.launch.none import TURNED_OFF


def on_probe(state: State, node: Node, problem: str) -> bool:
    """Whether it had been wrongly guessed to be able."""
    misjudged = bool(problem) and not (node.tried_images or node.image_problem)
    if not node.tried_images:
        node.tried_images = True
        state.changes.nodes[node.name] = node
    if problem != node.image_problem:
        _set_problem(state, node, problem)
        _guess(state, node.node_set)
    return misjudged


def guess_anew(state: State) -> None:
    """For a new manifest. A sleeping node that failed gets another chance, as nothing else would wake it."""
    sleepers = [node for name in state.elastic if (node := state.nodes[name]).power is Power.ASLEEP]
    for node in sleepers:
        if node.image_problem and node.tried_images:
            node.tried_images = False
            state.changes.nodes[node.name] = node
    for node_set in sorted({node.node_set for node in sleepers}):
        _guess(state, node_set)


def _guess(state: State, node_set: str) -> None:
    """A node that has yet to be woken and tried is able, unless all those of its set that have are not."""
    elastic = (state.nodes[name] for name in state.elastic)
    if untried := [node for node in elastic if node.node_set == node_set and not node.tried_images]:
        tried = (node for node in state.nodes.values() if node.node_set == node_set and node.tried_images)
        problem = min((node.image_problem for node in tried), default="")
        for node in untried:
            _set_problem(state, node, TURNED_OFF if state.manifest.spec.images.plugin == "none" else problem)


def _set_problem(state: State, node: Node, problem: str) -> None:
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


def shortage(state: State, partition: str) -> str:
    """In words, with one node's reason. Nothing if all its nodes are able."""
    pool, nodes = state.pool, state.pool.partitions.get(partition, 0)
    if not nodes & ~pool.runs_images:
        return ""
    node = next(pool.each(nodes & ~pool.runs_images)).node
    few = "too few nodes" if nodes & pool.runs_images else "no node"
    return f"{few} of partition {partition} can run images; on {node.name}, {node.image_problem}"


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
