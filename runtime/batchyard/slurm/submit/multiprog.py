"""srun --multi-prog: a file whose lines give ranks, a program and its arguments."""

import codecs
import os
import shlex

from batchyard.model import indexes
from batchyard.model.limits import MAX_ENVIRONMENT_BYTES, MAX_TASKS
from batchyard.model.step import Program

MAX_FILE_BYTES = 1 << 20
_MAX_LINE_LENGTH = 16384


def read_programs(
    data: bytes, path: str, tasks: int | None, extra: tuple[bytes, ...], nodes: int = 1
) -> tuple[Program, ...]:
    """Between them the programs have every rank once. Raises ValueError, with lines to print.

    Without `tasks` the file sets their number, though `*` gives each of `nodes` one.
    """
    if max(tasks or 0, nodes) > MAX_TASKS:
        raise ValueError(f"a step may have at most {MAX_TASKS} tasks")
    programs: list[Program] = []
    taken: set[int] = set()
    rest: tuple[bytes, ...] | None = None
    text = b"\n".join(data.removeprefix(codecs.BOM_UTF8).splitlines()).replace(b"\\\n", b"")
    for number, line in enumerate(os.fsdecode(text).split("\n"), start=1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        try:
            if len(line) > _MAX_LINE_LENGTH or "\0" in line:
                raise ValueError(f"A line may have at most {_MAX_LINE_LENGTH} characters, and no NUL")
            ranks, *words = shlex.split(line)
            if not words:
                raise ValueError("A line needs task ranks and a program")
            if len(programs) * len(extra) > MAX_ENVIRONMENT_BYTES:
                raise ValueError("The programs have too many arguments")
            argv = (*map(os.fsencode, words), *extra)
            if ranks == "*":
                rest = rest or argv
            else:
                programs.append(Program(argv, _claim(ranks, taken, tasks or MAX_TASKS)))
        except ValueError as error:
            raise ValueError(f"{error}\nLine {number} of configuration file {path} invalid") from None
    tasks = tasks or max(max(taken, default=0) + 1, nodes if rest else 1)
    missing = tuple(rank for rank in range(tasks) if rank not in taken)
    if missing and rest is None:
        raise ValueError(f"Configuration file {path} invalid, no record for task id {missing[0]}")
    return (*programs, Program(rest, missing)) if rest and missing else tuple(programs)


def _claim(text: str, taken: set[int], tasks: int) -> tuple[int, ...]:
    try:
        ranks = tuple(indexes.members(indexes.parse(text)))
    except ValueError:
        raise ValueError(f"Invalid task range specification ({text})") from None
    if ranks[-1] >= tasks:
        raise ValueError(f"Invalid task id, {ranks[-1]} >= ntasks")
    if not taken.isdisjoint(ranks):
        raise ValueError(f"Duplicate record for task {min(taken.intersection(ranks))}")
    taken.update(ranks)
    return ranks
