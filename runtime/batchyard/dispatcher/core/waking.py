"""A sleeping node is given jobs on trust. They start only once its first checks have borne that out."""

from copy import copy

from batchyard.dispatcher.core import fit, lifecycle
from batchyard.dispatcher.core.state import State
from batchyard.model.job import Job, JobState, Reason
from batchyard.model.node import Node
from batchyard.model.process import EXITED_WITH_1
from batchyard.transport.orders import StartJob


def on_checked(state: State, node: Node, *, misjudged: bool) -> None:
    """`misjudged`: it was taken to run images without ever having tried, and cannot."""
    for job in [state.jobs[id] for id in state.occupants[node.name]]:
        if not (job.configuring and node.name in job.nodes):
            continue
        unfit = node.drained_itself or node.lacks_gpus or (job.spec.image and node.image_problem)
        # An srun cannot be requeued, and is told of an image that cannot run when it asks for its step.
        if not (unfit and job.batch):
            state.send((node.name,), StartJob(copy(job)))  # to hear again that it is ready
        elif misjudged and _lacks_nodes(state, job):
            _refuse(state, job)
        else:
            lifecycle.fail(state, job, Reason.LAUNCH_FAILURE)
            job.requeue_after = True  # nothing of it has run
    for job in list(state.queue.values()) if misjudged else ():
        if job.state is JobState.PENDING and _lacks_nodes(state, job):
            _refuse(state, job)


def _lacks_nodes(state: State, job: Job) -> bool:
    partitions = job.spec.partitions or job.partitions
    return all(fit.lacks_images(state, name, job.spec.resources) for name in partitions)


def _refuse(state: State, job: Job) -> None:
    """As it would have been at submission, had this been known."""
    job.status = EXITED_WITH_1
    lifecycle.stop(state, job, JobState.FAILED, Reason.IMAGES_UNAVAILABLE)
