"""Slurm's file name patterns, such as `%x-%4j.out`."""

import re
from posixpath import join

from batchyard.model.job import Job
from batchyard.model.step import BATCH_STEP

_SYMBOL = re.compile(r"%(?:%|([0-9]*)([AaJjNnstux]))")
_ESCAPE = re.compile(r"\\(.?)", re.DOTALL)
_MAX_PADDING = 10
_NO_ARRAY_TASK = 4294967294


def expand(
    pattern: str,
    job: Job,
    *,
    step: int | None = None,
    task: int | None = None,
    node: str | None = None,
    node_index: int | None = None,
) -> str:
    """What is left out is the batch script's. `%N` stays as it is while the job has no node."""
    if "\\" in pattern:
        return _ESCAPE.sub(r"\1", pattern)
    batch = step is None or step == BATCH_STEP

    def value(match: re.Match[str]) -> str:
        width = min(int(match[1][:9] or 0), _MAX_PADDING) if match[2] else 0
        match match[2]:
            case "A":
                return f"{job.family:0{width}}"
            case "a":
                return f"{_NO_ARRAY_TASK if job.array_task is None else job.array_task:0{width}}"
            case "J" if not batch:
                return f"{job.id:0{width}}.{step}"
            case "j" | "J":
                return f"{job.id:0{width}}"
            case "N":
                return node or (job.allocation[0].node if job.allocation else match[0])
            case "n":
                return f"{node_index or 0:0{width}}"
            case "s":
                return "batch" if batch else f"{step:0{width}}"
            case "t":
                return f"{task or 0:0{width}}"
            case "u":
                return job.owner.user
            case "x":
                return job.spec.name
        return "%"

    return _SYMBOL.sub(value, pattern)


def batch_paths(job: Job) -> tuple[str, str, str]:
    """The script's standard input, output and error."""
    streams, workdir = job.spec.streams, job.spec.workdir
    pattern = streams.stdout or (job.array_id and "slurm-%A_%a.out")
    stdin = join(workdir, expand(streams.stdin, job)) if streams.stdin else "/dev/null"
    stdout = join(workdir, expand(pattern, job) if pattern else f"slurm-{job.id}.out")
    return stdin, stdout, join(workdir, expand(streams.stderr, job)) if streams.stderr else stdout
