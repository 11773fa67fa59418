"""What both ends of the gateway's socket must agree on about a request."""

from typing import Any

import msgspec

from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.limits import MAX_REQUEST_BYTES
from batchyard.transport import requests
from batchyard.transport.requests import Request

OUTCOME_UNKNOWN = "the request was sent and may have taken effect: check before trying again"
_ALWAYS_PATIENT = (
    requests.WaitReady,
    requests.WaitEnded,
    requests.Watch,
    requests.Attend,
    requests.Relinquish,
)
_READS = (
    requests.GetJobs,
    requests.GetHistory,
    requests.GetScript,
    requests.GetStep,
    requests.GetCluster,
    requests.GetTopology,
    requests.GetStatements,
    requests.GetAudit,
)


def is_patient(request: Request[Any]) -> bool:
    """Whether it follows work in progress, and so waits out an absence of any length."""
    return isinstance(request, _ALWAYS_PATIENT) or getattr(request, "wait", False)


def unreachable(request: Request[Any], problem: str, *, sent: bool) -> RequestError:
    doubtful = sent and not isinstance(request, _READS)
    return RequestError(ErrorCode.UNREACHABLE, f"{problem}; {OUTCOME_UNKNOWN}" if doubtful else problem)


def encode(request: Request[Any]) -> bytes:
    try:
        body = msgspec.msgpack.encode(request)
    except UnicodeEncodeError as error:
        raise RequestError(ErrorCode.INVALID_REQUEST, f"{error.object[:200]!a} is not valid UTF-8") from None
    except OverflowError:
        raise RequestError(ErrorCode.INVALID_REQUEST, "a number is too large") from None
    if len(body) > MAX_REQUEST_BYTES:
        raise RequestError(ErrorCode.TOO_LARGE, f"a request may have at most {MAX_REQUEST_BYTES} bytes")
    return body
