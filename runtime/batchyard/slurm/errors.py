"""Slurm's texts for refusals. Tools match them, so they come last and unchanged."""

from batchyard.model.errors import ErrorCode, RequestError

_TEXTS = {
    ErrorCode.ACCESS_DENIED: "Access/permission denied",
    ErrorCode.UNREACHABLE: "Unable to contact slurm controller (connect failure)",
    ErrorCode.QUEUE_FULL: "Resource temporarily unavailable",
    ErrorCode.INVALID_PARTITION: "Invalid partition name specified",
    ErrorCode.NO_DEFAULT_PARTITION: "No partition specified or system default partition",
    ErrorCode.INVALID_NODE: "Invalid node name specified",
    ErrorCode.INVALID_NODE_STATE: "Invalid node state specified",
    ErrorCode.INVALID_NODE_COUNT: "Node count specification invalid",
    ErrorCode.INVALID_ACCOUNT: "Invalid account or account/partition combination specified",
    ErrorCode.PARTITION_ASSOCIATION: (
        "Multiple partition job request not supported when a partition is set in the association"
    ),
    ErrorCode.GROUP_NOT_ALLOWED: "User's group not permitted to use this partition",
    **dict.fromkeys(
        (ErrorCode.LIMIT_VIOLATED, ErrorCode.SUBMIT_LIMIT),
        "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)",
    ),
    ErrorCode.INVALID_QOS: "Invalid qos specification",
    ErrorCode.INVALID_GRES: "Invalid generic resource (gres) specification",
    ErrorCode.INVALID_FEATURE: "Invalid feature specification",
    ErrorCode.INVALID_LICENSE: "Invalid license specification",
    ErrorCode.INVALID_TIME_MIN: "Invalid time-min specification (exceeds job's time or other limits)",
    ErrorCode.INVALID_ARRAY: "Invalid job array specification",
    ErrorCode.INVALID_DEPENDENCY: "Job dependency problem",
    ErrorCode.INVALID_TIME_LIMIT: "Requested time limit is invalid (missing or exceeds some limit)",
    ErrorCode.MEMORY_UNAVAILABLE: "Memory required by task is not available",
    ErrorCode.CPUS_UNAVAILABLE: "More processors requested than permitted",
    ErrorCode.CONFIGURATION_UNAVAILABLE: "Requested node configuration is not available",
    ErrorCode.INVALID_JOB: "Invalid job id specified",
    ErrorCode.INVALID_STEP: "Invalid job id specified",
    ErrorCode.JOB_FINISHED: "Job/step already completing or completed",
    ErrorCode.JOB_PENDING: "Job is pending execution",
    ErrorCode.JOB_NOT_PENDING: "Job is no longer pending execution",
    ErrorCode.NOT_REQUEUEABLE: "Requested operation is presently disabled",
    ErrorCode.JOB_NOT_SUSPENDED: "Job is not suspended",
    ErrorCode.PARTITION_UNAVAILABLE: "Required partition not available (inactive or drain)",
    ErrorCode.INVALID_RESERVATION: "Requested reservation is invalid",
    ErrorCode.RESERVATION_ACCESS: "Access denied to requested reservation",
    ErrorCode.RESERVATION_BUSY: "Requested reservation is in use",
    ErrorCode.RESERVATION_EXISTS: "Duplicate reservation name",
    ErrorCode.RESERVATION_OVERLAP: "Requested reservation overlaps with another reservation",
    ErrorCode.INVALID_TIME: "Invalid time specified",
    ErrorCode.NODES_BUSY: "Requested nodes are busy",
    ErrorCode.SWITCH_BUSY: "Requires more ports than can be reserved",
}
# A job is refused in other words than a step.
_TOO_BIG_FOR_NODES = {
    ErrorCode.MEMORY_UNAVAILABLE: "Memory specification can not be satisfied",
    ErrorCode.CPUS_UNAVAILABLE: "CPU count per node can not be satisfied",
}


def error_text(error: RequestError) -> str:
    return _TEXTS.get(error.code, error.detail)


def refusal_lines(command: str, action: str, error: RequestError) -> str:
    """`COMMAND: error: ACTION: TEXT` for a job that is refused, after a line with the cause."""
    code, text = error.code, error_text(error)
    causes = [] if text == error.detail else error.detail.splitlines()
    if code in _TOO_BIG_FOR_NODES:
        causes.append(_TOO_BIG_FOR_NODES[code])
        text = _TEXTS[ErrorCode.CONFIGURATION_UNAVAILABLE]
    last = text if code == ErrorCode.INVALID_GRES else f"{action}: {text}"
    return "\n".join(f"{command}: error: {line}" for line in (*causes, last))
