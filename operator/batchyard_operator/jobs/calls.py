"""Calls to a dispatcher that wait out a failing store, as `Site.call` waits out an absence."""

import asyncio

from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.process import Identity
from batchyard.transport.requests import Reply, Request
from batchyard_operator.site import Site

_RETRY_SECONDS = 1


async def insist(site: Site, request: Request[Reply], caller: Identity, request_id: str = "") -> Reply:
    """Raises RequestError for any other refusal."""
    while True:
        try:
            return await site.call(request, caller, request_id)
        except RequestError as error:
            if error.code is not ErrorCode.STORE_FAILED:
                raise
        await asyncio.sleep(_RETRY_SECONDS)
