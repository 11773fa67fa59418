"""A job as a submit policy sees it."""

from collections.abc import Mapping
from functools import cached_property
from os import fsdecode
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NoReturn

import msgspec
from msgspec.structs import replace

from batchyard.model import indexes
from batchyard.model.job import JobSpec
from batchyard.model.limits import MAX_TEXT_LENGTH
from batchyard.model.process import Identity
from batchyard.model.resources import Resources
from batchyard.model.submit_policy import FIXED_FIELDS, Question, Verdict

_RESOURCES = frozenset(Resources.__struct_fields__)
_FIELDS = _RESOURCES.union(JobSpec.__struct_fields__)
_MEMORY = ("memory_per_node", "memory_per_cpu", "memory_per_gpu")
"""Setting one clears the others."""
_MAX_NOTES = 20


class Rejected(BaseException):
    """Not an Exception, so that a policy's own `except Exception` cannot let a rejected job through."""


class Job:
    """A job that is being submitted, or as an update would leave it. Assign to a field to change it.

    None or an empty text means that the user did not say. Memory is in MiB.
    """

    name: str
    partition: str
    account: str
    qos: str
    wckey: str
    reservation: str
    comment: str
    workdir: str
    time_limit: int | None
    """Minutes. 0 is unlimited."""
    time_min: int
    licenses: str
    begin: int
    nice: int
    requeue: bool | None
    mail_user: str
    min_nodes: int | None
    max_nodes: int | None
    tasks: int | None
    tasks_per_node: int | None
    cpus_per_task: int | None
    memory_per_node: int | None
    """0 asks for all that there is."""
    memory_per_cpu: int | None
    memory_per_gpu: int | None
    gpus: int | None
    gpus_per_node: int | None
    gpus_per_task: int | None
    gpu_type: str
    constraint: str
    exclusive: bool
    required_nodes: tuple[str, ...]
    excluded_nodes: tuple[str, ...]

    _question: Question
    _options: Mapping[str, str]
    _spec: JobSpec
    _notes: list[str]

    def __init__(self, question: Question, options: Mapping[str, str]) -> None:
        vars(self).update(_question=question, _options=options, _spec=question.spec, _notes=[])

    def reject(self, message: str) -> NoReturn:
        """Ends the check. The user sees the message."""
        raise Rejected(_message(message))

    def tell(self, message: str) -> None:
        """Shown to the user if the job is accepted."""
        if len(self._notes) < _MAX_NOTES:
            self._notes.append(_message(message))

    @property
    def owner(self) -> Identity:
        """Has `user`, `uid`, `group`, `gid`, and `groups` by number."""
        return self._question.owner

    @property
    def by_administrator(self) -> bool:
        """Whether an administrator is the one who submits or updates it."""
        return self._question.by_administrator

    @property
    def options(self) -> Mapping[str, str]:
        """From the manifest."""
        return MappingProxyType(self._options)

    @property
    def partitions(self) -> list[str]:
        """Where it would be queued: those in `partition`, or else the default one."""
        return [name for name in (self.partition or self._question.default_partition).split(",") if name]

    @property
    def wants_gpus(self) -> bool:
        """However it asks for them."""
        return self._spec.resources.wants_gpus

    @property
    def array_size(self) -> int:
        """0 if it is no array."""
        return indexes.count(self._spec.array.indexes) if self._spec.array else 0

    @property
    def script(self) -> str | None:
        """None for srun and salloc."""
        return fsdecode(self._question.script.text) if self._question.script else None

    @cached_property
    def environment(self) -> Mapping[str, str]:
        """That of a batch job."""
        script = self._question.script
        entries = fsdecode(script.inheritance.environment).split("\0") if script else []
        pairs = (entry.partition("=") for entry in entries)
        return MappingProxyType({name: value for name, _, value in pairs if name})

    @property
    def id(self) -> int | None:
        """None until it is queued."""
        return self._question.id

    @property
    def started(self) -> bool:
        return self._question.started

    @cached_property
    def before(self) -> "Job | None":
        """In an update, the job as it is now. None in a submission."""
        spec = self._question.before
        return Job(replace(self._question, spec=spec, before=None), self._options) if spec else None

    if not TYPE_CHECKING:  # which would otherwise let any misspelt field pass

        def __getattr__(self, name):
            if name not in _FIELDS:
                raise AttributeError(f"a job has no field {name!r}")
            return getattr(self._spec.resources if name in _RESOURCES else self._spec, name)

        def __setattr__(self, name, value):
            vars(self)["_spec"] = _changed(self._spec, name, value)


def _changed(spec: JobSpec, name: str, value: Any) -> JobSpec:
    if name not in _FIELDS or name in FIXED_FIELDS:
        raise AttributeError(f"a job has no field {name!r} that a policy may change")
    if name not in _RESOURCES:
        return replace(spec, **{name: value})
    cleared = dict.fromkeys(_MEMORY if name in _MEMORY and value is not None else ())
    return replace(spec, resources=replace(spec.resources, **cleared | {name: value}))


def _message(text: object) -> str:
    return str(text).encode(errors="backslashreplace").decode()[:MAX_TEXT_LENGTH]


def acceptance(job: Job) -> Verdict:
    """Raises if a field was given a value that it cannot have."""
    spec = None
    if job._spec != job._question.spec:
        spec = msgspec.msgpack.decode(msgspec.msgpack.encode(job._spec), type=JobSpec)
    return Verdict(spec, tuple(job._notes))
