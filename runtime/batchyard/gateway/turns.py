"""Keeps one user's flood from holding up the others, by letting few of that user's calls out at a time.

The dispatcher and the gateway each work through what has reached them in order, so whatever is let out is
ahead of everybody else.
"""

import asyncio
from typing import Any
from weakref import WeakValueDictionary

from batchyard.transport import requests

_COSTLY_AT_ONCE = 2
_SUBMISSIONS_AT_ONCE = 64
"""Enough to share commits."""
_LARGE_SUBMISSION = 16
_QUERIES = (
    requests.GetJobs,
    requests.GetHistory,
    requests.GetCluster,
    requests.GetStatements,
    requests.GetAudit,
    requests.GetShares,
    requests.GetPriorities,
    requests.Explain,
)


class Turns:
    def __init__(self) -> None:
        self._lanes: WeakValueDictionary[tuple[int, type, bool], asyncio.Semaphore] = WeakValueDictionary()

    def lane(self, uid: int, request: requests.Request[Any]) -> asyncio.Semaphore | None:
        """Each kind of request has its own, and so has its slow form. Those about running work have none."""
        if isinstance(request, requests.Submit):
            slow = len(request.submissions) >= _LARGE_SUBMISSION
            width = _COSTLY_AT_ONCE if slow else _SUBMISSIONS_AT_ONCE
        elif isinstance(request, _QUERIES):
            slow, width = isinstance(request, requests.GetJobs) and request.forecast, _COSTLY_AT_ONCE
        else:
            return None
        key = uid, type(request), slow
        return self._lanes.get(key) or self._lanes.setdefault(key, asyncio.Semaphore(width))
