"""Turns JobRequests into submissions with sbatch's own reader, run in the calling process."""

import os
import re
import resource
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import cast

import msgspec

from batchyard.gateway.api_request import JobRequest
from batchyard.gateway.typed import call
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.limits import MAX_JOBS_PER_REQUEST, MAX_REQUEST_BYTES
from batchyard.model.process import RESOURCE_LIMITS
from batchyard.slurm.session import CommandError, Session
from batchyard.slurm.submit.sbatch import read_submission
from batchyard.slurm.submit.settings import Settings
from batchyard.transport.requests import GetCluster, Reply, Request, Submission

_INLINE = "script"
_ENVELOPE_BYTES = 1024


def with_interpreter(script: str) -> str:
    """One with a byte order mark is left for sbatch to refuse, or its directives would be lost unnoticed."""
    return script if re.match(r"\ufeff|#!", script) else f"#!/usr/bin/env bash\n{script}\n"


def refusal(error: CommandError) -> RequestError:
    return RequestError(ErrorCode.INVALID_REQUEST, re.sub(r"(?m)^sbatch: (error: |fatal: )?", "", error.text))


async def read_or_refuse(settings: Settings) -> Submission:
    """For a program, not a person at a terminal. Raises RequestError."""
    try:
        submission = await read_submission(settings)
    except CommandError as error:
        raise refusal(error) from None
    if submission is None or "test-only" in settings:
        raise RequestError(ErrorCode.INVALID_REQUEST, "these options of sbatch would submit nothing")
    return submission


class SubmissionReader:
    """The part of a `Session` that sbatch's reader uses, as this process stands now.

    Its coroutines block instead of suspending, so they need no event loop and work inside another's.
    """

    command = "sbatch"

    def __init__(self, socket: Path) -> None:
        self._socket = socket
        self._own_environment = dict(os.environ)
        self._own_raw_environment = _join(self._own_environment)
        self._text: bytes | None = None
        self._replies: dict[object, object] = {}
        self.cwd = os.getcwd()
        self.host = os.uname().nodename
        self.session_id = os.getsid(0)
        # Not os.umask, which would change it under other threads.
        self.umask = int(re.findall(rb"Umask:\s*([0-7]+)", Path("/proc/self/status").read_bytes())[0], 8)
        self.limits = tuple(
            (n, resource.getrlimit(getattr(resource, f"RLIMIT_{n}"))[0]) for n in RESOURCE_LIMITS
        )

    def read(self, request: JobRequest) -> Submission:
        """Raises RequestError."""
        self._take(request)
        try:
            read_or_refuse(Settings(cast(Session, self))).send(None)
        except StopIteration as done:
            submission: Submission = done.value
        if self._text is None:
            return submission
        return msgspec.structs.replace(submission, spec=msgspec.structs.replace(submission.spec, command=""))

    def _take(self, request: JobRequest) -> None:
        path, self._text = _INLINE, None
        if isinstance(request.script, str):
            self._text = os.fsencode(with_interpreter(request.script))
        else:
            path = os.fspath(request.script)
        self.arguments = [*request.sbatch_options, "--", path, *request.arguments]
        if "\0" in "".join(self.arguments):
            raise RequestError(ErrorCode.INVALID_REQUEST, "an option or argument contains a NUL character")
        self._path = path
        self.environment, self.raw_environment = self._own_environment, self._own_raw_environment
        if request.environment:
            self.environment = {**self._own_environment, **request.environment}
            self.raw_environment = _join(self.environment)

    def out(self, text: str) -> None:
        """Only --help and its like print, and `read` refuses them."""

    def err(self, text: str) -> None:
        warnings.warn(text.strip(), stacklevel=1)

    async def say(self, key: str, text: str, *, error: bool = False) -> None:
        self.err(text)

    async def call(self, request: Request[Reply], *, key: str = "") -> Reply:
        if request not in self._replies:
            self._replies[request] = call(self._socket, request)
        return cast(Reply, self._replies[request])

    async def cluster_name(self) -> str:
        return (await self.call(GetCluster(nodes=False))).manifest.metadata.name

    async def read_file(self, path: str, limit: int) -> bytes:
        if self._text is not None and path == self._path:
            return self._text
        with open(path, "rb") as file:
            return file.read(limit + 1)


def _join(environment: Mapping[str, str]) -> bytes:
    for name, value in environment.items():
        if "=" in name or "\0" in name + value:
            raise RequestError(
                ErrorCode.INVALID_REQUEST, f"the variable {name!r} cannot be in an environment"
            )
    return os.fsencode("\0".join(f"{name}={value}" for name, value in environment.items()))


def batches(submissions: Sequence[Submission]) -> Iterator[tuple[Submission, ...]]:
    """As few as the limits on one request allow."""
    start = size = 0
    for index, submission in enumerate(submissions):
        length = len(msgspec.msgpack.encode(submission))
        if index - start == MAX_JOBS_PER_REQUEST or size + length > MAX_REQUEST_BYTES - _ENVELOPE_BYTES:
            yield tuple(submissions[start:index])
            start, size = index, 0
        size += length
    if submissions:
        yield tuple(submissions[start:])
