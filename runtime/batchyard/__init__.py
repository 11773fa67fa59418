"""Batchyard, a Slurm-compatible batch system. `batchyard.Client` is its Python API."""

TYPE_CHECKING = False  # not from `typing`: every command and daemon pays for what is imported here
if TYPE_CHECKING:
    from batchyard.gateway.api import (
        Client,
        ErrorCode,
        JobInfo,
        JobOptions,
        JobRequest,
        JobState,
        RequestError,
        SubmitError,
    )

__all__ = [
    "Client",
    "ErrorCode",
    "JobInfo",
    "JobOptions",
    "JobRequest",
    "JobState",
    "RequestError",
    "SubmitError",
]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from batchyard.gateway import api

    return getattr(api, name)
