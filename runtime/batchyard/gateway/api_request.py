"""A job as a Python program describes it. It comes to an sbatch command line, and so means the same."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from itertools import islice
from typing import TypedDict, Unpack

from batchyard.model import indexes
from batchyard.model.job import JobRef
from batchyard.model.limits import MAX_DEPENDENCIES

StrPath = str | os.PathLike[str]
JobId = int | str
"""A job or a whole array by number, or array tasks such as "12_3" and "12_[1-5]"."""


class JobOptions(TypedDict, total=False):
    """Each overrides the script's #SBATCH lines. None is the same as leaving it out."""

    name: str | None
    workdir: StrPath | None
    output: StrPath | None
    error: StrPath | None
    partition: str | None
    reservation: str | None
    account: str | None
    qos: str | None
    nice: int | None
    nodes: int | None
    tasks: int | None
    cpus_per_task: int | None
    gpus_per_node: int | str | None
    gpus: int | str | None
    """In all. Either may give a type, as in "a100:2"."""
    gres: str | None
    constraint: str | None
    memory: int | str | None
    """For each node: MiB, or text such as "4G"."""
    time_limit: timedelta | int | str | None
    """A number is minutes."""
    array: range | str | None
    image: StrPath | None
    """A container image: a path, or a name in a registry."""
    mounts: Sequence[str] | None
    """What else the image sees, each as "SOURCE[:TARGET[:ro]]"."""
    hold: bool | None
    after_ok: JobId | Iterable[JobId] | None
    after_any: JobId | Iterable[JobId] | None
    arguments: Sequence[StrPath] | None
    environment: Mapping[str, str] | None
    """Added to this process's."""
    options: Sequence[str] | None
    """Any other options of sbatch, such as ["--exclusive", "--signal=USR1@60"]."""


_SBATCH_NAMES = {
    "name": "job-name",
    "workdir": "chdir",
    "output": "output",
    "error": "error",
    "partition": "partition",
    "reservation": "reservation",
    "account": "account",
    "qos": "qos",
    "nice": "nice",
    "nodes": "nodes",
    "tasks": "ntasks",
    "cpus_per_task": "cpus-per-task",
    "gpus_per_node": "gpus-per-node",
    "gpus": "gpus",
    "gres": "gres",
    "constraint": "constraint",
    "memory": "mem",
    "time_limit": "time",
    "array": "array",
}


class JobRequest:
    """`script` is a script's text, which bash runs unless it has a #! line, or the `Path` of a script."""

    def __init__(self, script: StrPath, **options: Unpack[JobOptions]) -> None:
        for unknown in options.keys() - JobOptions.__optional_keys__:
            raise TypeError(f"unknown job option {unknown!r}; others of sbatch go in `options=[...]`")
        for name in ("arguments", "options", "mounts"):
            if isinstance(options.get(name), str):
                raise TypeError(f"`{name}` takes a list of words, not one string")
        for name, value in (options.get("environment") or {}).items():
            if not isinstance(value, str):
                raise TypeError(f"the variable {name!r} in `environment` must be text, not {value!r}")
        self.script = script
        self.arguments = [os.fspath(argument) for argument in options.get("arguments") or ()]
        self.environment = options.get("environment") or {}
        self.sbatch_options = (*(options.get("options") or ()), *_spell_options(options))

    def __repr__(self) -> str:
        return f"<JobRequest {' '.join([*self.sbatch_options, repr(self.script)[:80]])}>"


def job_refs(ids: JobId | Iterable[JobId]) -> tuple[JobRef, ...]:
    return tuple(JobRef.parse(str(job)) for job in ([ids] if isinstance(ids, int | str) else ids))


def _one_by_one(ids: JobId | Iterable[JobId]) -> Iterator[str]:
    """A dependency takes no range of tasks. One too many is enough to have it refused."""
    for ref in job_refs(ids):
        if ref.tasks is None:
            yield str(ref.id)
        else:
            yield from (
                f"{ref.id}_{task}" for task in islice(indexes.members(ref.tasks), MAX_DEPENDENCIES + 1)
            )


def _spell_options(options: JobOptions) -> list[str]:
    words = [
        f"--{_SBATCH_NAMES[name]}={_spell(value)}"
        for name, value in options.items()
        if name in _SBATCH_NAMES and value is not None
    ]
    if (image := options.get("image")) is not None:
        words.append(f"--container-image={image if isinstance(image, str) else os.path.abspath(image)}")
    words += [f"--container-mounts={mount}" for mount in options.get("mounts") or ()]
    if options.get("hold"):
        words.append("--hold")
    after = {"afterok": options.get("after_ok"), "afterany": options.get("after_any")}
    conditions = [
        f"{kind}:{job}" for kind, ids in after.items() if ids is not None for job in _one_by_one(ids)
    ]
    if conditions:
        words.append(f"--dependency={','.join(conditions)}")
    return words


def _spell(value: object) -> str:
    if isinstance(value, timedelta):
        if value <= timedelta(0):
            raise ValueError(f"the time limit {value} is not positive")
        return str(math.ceil(value / timedelta(minutes=1)))
    if isinstance(value, range):
        if not value:
            raise ValueError(f"the array {value} has no tasks")
        first, last = sorted((value[0], value[-1]))
        return f"{first}-{last}:{abs(value.step)}"
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
