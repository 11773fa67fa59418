"""Turns a BatchJob into a submission with sbatch's own reader. Its fields are that sbatch's command line."""

import os
from collections.abc import Iterator, Mapping
from typing import cast

from msgspec.structs import asdict, replace

from batchyard.gateway.api_submission import read_or_refuse, refusal, with_interpreter
from batchyard.model.batchjob import BatchJobSpec
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.units import parse_quantity
from batchyard.slurm.session import CommandError, Session
from batchyard.slurm.submit.settings import Settings
from batchyard.slurm.submit.table import SBATCH
from batchyard.transport.requests import Reply, Request, Submission
from batchyard_operator.site import Site

_RUN_ARGUMENTS = '#!/bin/sh\nexec "$@"\n'
_OPTIONS = {
    "working_dir": "chdir",
    "image": "container-image",
    "output": "output",
    "partition": "partition",
    "account": "account",
    "qos": "qos",
    "nice": "nice",
    "reservation": "reservation",
    "time_limit": "time",
    "array": "array",
    "nodes": "nodes",
    "tasks": "ntasks",
    "tasks_per_node": "ntasks-per-node",
    "cpus_per_task": "cpus-per-task",
    "gres": "gres",
    "gpus": "gpus",
    "gpus_per_node": "gpus-per-node",
    "constraint": "constraint",
    "switches": "switches",
    "memory": "mem",
    "memory_per_cpu": "mem-per-cpu",
}


class Reading:
    """The part of a `Session` that the reader uses. It offers no file or variable of the operator's."""

    command = "sbatch"
    host = "kubernetes"
    session_id = 0
    umask = 0o022
    limits = ()
    environment: Mapping[str, str] = {}
    raw_environment = b""

    def __init__(self, site: Site, name: str, spec: BatchJobSpec) -> None:
        self._site, self._name, self._spec = site, name, spec
        self._script: bytes | None = os.fsencode(with_interpreter(spec.script or _RUN_ARGUMENTS))
        self.cwd = site.manifest.spec.kubernetes.all_users[site.job_user.user].home
        self.remarks: list[str] = []

    async def submission(self, origin: str = "", dependency: str = "") -> Submission:
        """Raises RequestError."""
        spec = self._spec
        options = list(_options(spec))
        if spec.depends_on:
            # Otherwise it would wait for ever, and so would whoever waits for it.
            options = ["--kill-on-invalid-dep=yes", *options, f"--dependency={dependency}"]
        arguments = [*(spec.command or ()), *(spec.args or ())]
        variables = [f"{each.name}={each.value}" for each in spec.env or ()]
        if "\0" in "".join((*options, *arguments, *variables)):
            raise _invalid("an option, argument or variable contains a NUL character")
        self.arguments = [*options, "--", self._name, *arguments]
        settings = Settings(cast(Session, self))
        read = await read_or_refuse(settings)
        assert read.script
        exported = read.script.inheritance.environment
        inheritance = replace(
            read.script.inheritance,
            environment=b"\0".join(filter(None, (exported, *map(os.fsencode, variables)))),
            login_environment=settings.get("export", "").upper() != "NIL",
        )
        hold = read.spec.hold if spec.hold is None else spec.hold
        return Submission(
            replace(read.spec, origin=origin, command="", hold=hold),
            replace(read.script, inheritance=inheritance, keep_tail=bool(spec.output_tail_lines)),
        )

    def out(self, text: str) -> None:
        """Only --help and its like print, and they are refused."""

    def err(self, text: str) -> None:
        self.remarks.append(text.removeprefix("sbatch: ").strip())

    async def say(self, key: str, text: str, *, error: bool = False) -> None:
        self.err(text)

    async def call(self, request: Request[Reply], *, key: str = "") -> Reply:
        return await self._site.call(request, self._site.job_user)

    async def cluster_name(self) -> str:
        return self._site.name

    async def read_file(self, path: str, limit: int) -> bytes:
        """The script is the first that is asked for."""
        script, self._script = self._script, None
        if path != self._name or script is None:
            raise CommandError(f"{path!r} cannot be read: a BatchJob's options can name no file to read")
        return script


def _invalid(problem: str) -> RequestError:
    return RequestError(ErrorCode.INVALID_REQUEST, problem)


def _options(spec: BatchJobSpec) -> Iterator[str]:
    try:
        found, strays = SBATCH.parse(spec.options or (), stop_at_operand=True)
    except CommandError as error:
        raise refusal(error) from None
    if strays or "--" in (spec.options or ()) or "wrap" in dict(found):
        raise _invalid("`options` takes only options of sbatch: what to run goes in `script` or `command`")
    yield from spec.options or ()
    yield from (f"--container-mounts={mount}" for mount in spec.mounts or ())
    if profile := spec.profile:
        yield f"--profile={','.join(profile.sources) or 'none'}"
        if profile.interval_seconds:
            yield f"--acctg-freq=task={profile.interval_seconds}"
    fields = asdict(spec) | (asdict(spec.resources) if spec.resources else {})
    if kind := fields.get("gpu_type"):
        if not (counts := {field: fields[field] for field in ("gpus", "gpus_per_node") if fields[field]}):
            raise _invalid("`gpuType` needs `gpus` or `gpusPerNode`")
        fields |= {field: f"{kind}:{count}" for field, count in counts.items()}
    for field, option in _OPTIONS.items():
        if (value := fields.get(field)) is not None:
            try:
                yield f"--{option}={parse_quantity(value) if field.startswith('memory') else value}"
            except ValueError as error:
                raise _invalid(str(error)) from None
