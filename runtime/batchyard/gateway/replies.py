"""Decodes replies for the commands.

Most of the time for a long list of jobs goes on fresh memory, and most of that on owners and specs, which
arrays and sweeps repeat. So equal ones are decoded once, and shared.
"""

from functools import cache
from typing import Any, cast

import msgspec
from msgspec.msgpack import Decoder

from batchyard.model.job import Job, JobSpec
from batchyard.model.process import Identity
from batchyard.model.step import Step, StepSpec
from batchyard.transport.requests import Jobs, Reply, Request

_LONG_BYTES = 32 << 10


def _leaving_encoded(kind: type[msgspec.Struct], *names: str) -> Any:
    return msgspec.defstruct(kind.__name__, [(name, msgspec.Raw) for name in names], bases=(kind,))


_LONG = Decoder(
    msgspec.defstruct(
        "Jobs",
        [
            ("jobs", list[_leaving_encoded(Job, "owner", "spec")]),  # type: ignore[misc]
            ("steps", list[_leaving_encoded(Step, "spec")], []),  # type: ignore[misc]
        ],
        bases=(Jobs,),
        frozen=True,
    )
)


@cache
def _decoder(kind: type[Request[Any]]) -> Decoder[Any]:
    return Decoder(kind.reply_type())


def _sharing(reply: bytes | msgspec.Raw) -> Any:
    found: Any = _LONG.decode(reply)
    owner_of, spec_of, step_spec_of = (cache(Decoder(kind).decode) for kind in (Identity, JobSpec, StepSpec))
    last_owner = last_spec = None
    for job in found.jobs:
        # Equal ones are mostly neighbours, and comparing is cheaper than looking up.
        if job.owner != last_owner:
            last_owner, owner = job.owner, owner_of(bytes(job.owner))
        if job.spec != last_spec:
            last_spec, spec = job.spec, spec_of(bytes(job.spec))
        job.owner, job.spec = owner, spec
    for step in found.steps:
        step.spec = step_spec_of(bytes(step.spec))
    return found


def decode(request: Request[Reply], reply: bytes | msgspec.Raw) -> Reply:
    decoder = _decoder(type(request))
    is_long = decoder.type is Jobs and len(reply) > _LONG_BYTES
    return cast(Reply, _sharing(reply) if is_long else decoder.decode(reply))
