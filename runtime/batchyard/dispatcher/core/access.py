"""Who may do what. A certificate's role bounds whom its holder may speak for."""

from batchyard.dispatcher.core.events import Asked, Wait
from batchyard.dispatcher.core.state import ANY_JOB, State
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import Job
from batchyard.transport.requests import SetNodes
from batchyard.transport.tls import Role


def check_speaker(state: State, call: Asked) -> None:
    """For every request but those that read what is public."""
    uid, peer = call.caller.uid, call.peer
    if peer.role is Role.LOGIN and uid == 0:
        raise RequestError(ErrorCode.ACCESS_DENIED, "root may act only from an admin host")
    if peer.role is Role.NODE and not is_own_node_request(call):
        if (node := state.nodes.get(peer.name)) and node.restored:
            raise Wait(ANY_JOB)  # its jobs are known once it has registered
        owners = (state.jobs[job].owner.uid for job in state.occupants.get(peer.name, ()))
        if uid not in owners:
            raise RequestError(ErrorCode.ACCESS_DENIED, f"user {uid} has no job on {peer.name}")


def is_own_node_request(call: Asked) -> bool:
    """Root on a compute node, as a health check is, asking to change that node alone."""
    own = isinstance(call.request, SetNodes) and call.request.nodes == (call.peer.name,)
    return own and call.peer.role is Role.NODE and call.caller.uid == 0


def is_administrator(state: State, call: Asked) -> bool:
    return call.peer.role is Role.ADMIN and call.caller.uid in state.administrators


def require_administrator(state: State, call: Asked, action: str) -> None:
    if not is_administrator(state, call):
        raise RequestError(ErrorCode.ACCESS_DENIED, f"only an administrator may {action}")


def may_control(state: State, call: Asked, job: Job) -> bool:
    return job.owner.uid == call.caller.uid or is_administrator(state, call)


def require_control(state: State, call: Asked, job: Job) -> None:
    if not may_control(state, call, job):
        raise RequestError(ErrorCode.ACCESS_DENIED, f"job {job.ref} belongs to another user")
