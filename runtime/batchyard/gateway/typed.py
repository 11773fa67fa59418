"""The typed mode of the gateway's socket, for programs: one request and its answer on each connection."""

import os
import time
from pathlib import Path

import msgspec

from batchyard.gateway import calls, thin
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.filters import JobFilter
from batchyard.model.job import Job
from batchyard.model.page import Page
from batchyard.transport.requests import Failure, GetJobs, Reply, Request


def call(
    socket: str | Path,
    request: Request[Reply],
    *,
    request_id: str | None = None,
    timeout: float | None = None,
) -> Reply:
    """Sends a request as this process's user, and waits through a restart of the gateway or dispatcher.

    Raises RequestError, or TimeoutError once `timeout` seconds have passed.
    """
    name = request_id or os.urandom(12).hex()
    frame = thin.pack(thin.REQUEST, thin.VERSION, name.encode(), calls.encode(request))
    deadline = None if timeout is None else time.monotonic() + timeout
    retry = thin.Retry()
    sent = False
    while True:
        try:
            connection = thin.connect(os.fsencode(socket))
            try:
                connection.settimeout(None if deadline is None else max(deadline - time.monotonic(), 0.01))
                sent = True
                thin.send(connection, frame)
                kind, fields = thin.receive(connection)
                break
            finally:
                connection.close()
        except OSError as error:
            if deadline is not None and time.monotonic() >= deadline:
                raise TimeoutError(f"no answer within {timeout} seconds") from None
            if not retry.wait(error, calls.is_patient(request)):
                problem = f"no gateway answers at {socket} ({error.strerror or error})"
                raise calls.unreachable(request, problem, sent=sent) from None
    if kind == thin.REPLY:
        return msgspec.msgpack.decode(fields[0], type=request.reply_type())
    if kind == thin.FAILURE:
        failure = msgspec.msgpack.decode(fields[0], type=Failure)
        raise RequestError(failure.code, failure.detail)
    raise RequestError(ErrorCode.INVALID_REQUEST, str(fields[-1], errors="replace").strip())


def queued_jobs(socket: Path, wanted: JobFilter) -> list[Job]:
    jobs: list[Job] = []
    page: Page | None = Page()
    while page:
        reply = call(socket, GetJobs(wanted, page=page))
        jobs += reply.jobs
        page = reply.next_page
    return jobs
