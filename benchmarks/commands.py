"""Each command on a small queue and on a large one. A command must print what is expected of it."""

import os
import re
import shlex
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from batchyard import Client, JobRequest
from benchmarks.run import Run
from benchmarks.sides import SIDES, Side, WorkloadError, scratch
from benchmarks.table import EMPTY_START, Figures, Row, scaled

_QUEUE, _NAMES, _ACCOUNTS, _USERS = 10_000, 500, 50, 20
_SMALL_RUNS, _LARGE_RUNS = 31, 5
_PYTHON = shlex.quote(os.path.realpath(sys.executable))


@dataclass(frozen=True)
class Command:
    line: str
    lines: int = 1
    """The fewest that it must print."""
    speedup: float = 0
    """With none, a small one is held to an empty start of Python."""
    before: str = ":"
    """Is run before it each time, and not timed."""
    title: str = ""
    ours_only: bool = False

    @property
    def name(self) -> str:
        return self.title or f"`{re.sub(r'[$][A-Z]+', 'ID', self.line)}`"


_STARTS = [
    Command(f"{_PYTHON} -I -S -c pass", 0, title=EMPTY_START, ours_only=True),
    Command("srun true", 0, 2, "drained"),
    Command("salloc -Q true", 0, 2, "drained"),
    Command("salloc -Q -N4 -n32 true", 0, 2, "drained"),
]
_SMALL = [
    Command("squeue", 3),
    Command("squeue -j $RUNNING", 2),
    Command("sinfo", 2),
    Command("scontrol show job $RUNNING", 10),
    Command("scontrol show node n1", 10),
    Command("scontrol update JobId=$PENDING Comment=$RANDOM", 0, title="`scontrol update`"),
    Command("sacct -j $ENDED", 4, 5),
    Command("sstat -n -j $RUNNING.0"),
    Command("sstat -n -j $RUNNING.1", title="`sstat` of 31 tasks on 4 nodes"),
    Command("sprio", 2),
    Command("sshare", 3),
    Command("sdiag", 20),
    Command("sacctmgr show user", 3, 2),
    Command("sreport cluster utilization", 5, 2),
    Command("seff $ENDED", 8, ours_only=True),
    Command("sbatch -H --wrap true", title="`sbatch`"),
    Command("scancel $HELD", 0, before="HELD=$(sbatch --parsable -H --wrap true)"),
]
# A partition that is down keeps the waiting jobs eligible, and neither scheduler has work to do on them.
_FURNISH = """
    drained
    ENDED=$(sbatch --parsable -o /dev/null --wrap true); drained
    RUNNING=$(sbatch --parsable -o /dev/null -N4 -n32 --wrap '
        srun -N1 -n1 --overlap sh -c "touch one; exec sleep 900" &
        until [ -e one ]; do sleep 0.1; done; srun -n31 --overlap sh -c "echo >>many; exec sleep 900"')
    touch many; has_lines 31 cat many
    scontrol update PartitionName=main State=DOWN
    PENDING=$(sbatch --parsable --wrap true)
    has_lines 1 sacct -n -X -s CD -S now-1hour -E now -j $ENDED
    declare -p ENDED RUNNING PENDING >ids"""


def _large(scale: float) -> list[Command]:
    jobs, associations = scaled(_QUEUE, scale), scaled(_ACCOUNTS, scale) * _USERS
    return [
        Command("squeue", jobs, 1, title=f"`squeue` of {jobs:,} jobs"),
        Command("squeue -h -o '%i %T'", jobs, 1, title="  with `-o '%i %T'`"),
        Command("squeue -j $PENDING", 2, title="  `squeue -j ID`, of one among them"),
        Command("sinfo", 2, title="  `sinfo` meanwhile"),
        Command("sdiag", 20, title="  `sdiag` meanwhile"),
        Command("scontrol show job", jobs, 2, title="  `scontrol show job`, of all"),
        Command("sprio", jobs, 2, title="  `sprio`"),
        Command("sacct -X", jobs, 2, title="  `sacct -X`"),
        Command("sacctmgr show assoc", associations, 2, title=f"`sacctmgr show assoc` of {associations:,}"),
        Command("sshare -a", associations, 2, title="  `sshare -a`"),
    ]


def rows(scale: float) -> list[Row]:
    def row(command: Command) -> Row:
        margin = 0 if command.speedup or command.ours_only else 4
        return Row(command.name, command.name, "ms", command.speedup, over_start=margin)

    jobs = scaled(_QUEUE, scale)
    return [
        Row(EMPTY_START, "An empty start of Python, with `-I -S`", "ms"),
        *map(row, _STARTS[1:] + _SMALL),
        Row("Client.submit", "`Client.submit`", "ms"),
        Row("Client.job", "`Client.job`", "ms"),
        *map(row, _large(scale)),
        Row("Client.jobs", f"`Client.jobs` of {jobs:,}", "ms"),
        Row("scancel", f"`scancel` of {2 * jobs:,} jobs, to empty queue", "s", speedup=10),
    ]


def _time(side: Side, work: Path, commands: list[Command], runs: int) -> Figures:
    """In turns, so that a disturbance touches all of them alike. What takes seconds is run just once."""
    figures, commands = {}, [each for each in commands if side.folder or not each.ours_only]

    def turns(chosen: list[Command], count: int) -> list[float]:
        script = "[ ! -e ids ] || . ./ids\n"
        for index, each in enumerate(chosen):
            script += f"ask{index}() {{ {each.line} >answer{index}; }}\n"
        turn = "; ".join(f"rm -f answer{i}; {each.before}; timed ask{i}" for i, each in enumerate(chosen))
        seconds = side.run(f"{script}for _ in $(seq {count}); do {turn}; done", work)
        for index, each in enumerate(chosen):
            if (work / f"answer{index}").read_bytes().count(b"\n") < each.lines:
                raise WorkloadError(f"{each.line} printed fewer than {each.lines} lines")
            figures[each.name] = 1000 * median(seconds[index :: len(chosen)])
        return seconds

    turns([each for each, seconds in zip(commands, turns(commands, 1), strict=True) if seconds < 2], runs)
    return figures


def _median_ms(call: Callable[[], object], runs: int) -> float:
    def once() -> float:
        began = time.perf_counter()
        call()
        return time.perf_counter() - began

    return 1000 * median(once() for _ in range(runs))


def _small(side: Side, work: Path, scale: float) -> Figures:
    runs = scaled(_SMALL_RUNS, min(scale, 1))
    figures = _time(side, work, _SMALL, runs)
    if side.folder:
        client = Client(side.folder)
        figures["Client.submit"] = _median_ms(lambda: client.submit("true", hold=True), runs)
        job = client.submit("true", hold=True)
        figures["Client.job"] = _median_ms(lambda: client.job(job), runs)
    return figures


def _fill(side: Side, work: Path, count: int, *, hold: bool = False) -> None:
    names = [f"job{number * _NAMES // count}" for number in range(count)]
    if side.folder:
        Client(side.folder).submit_many(
            JobRequest("true", name=name, workdir=work, hold=hold) for name in names
        )
    else:
        (work / "names").write_text("\n".join(names))
        side.run(f"xargs -P4 -n1 sbatch -Q {'-H' * hold} --wrap true -J <names", work)


def _measure_large(run: Run, side: Side, work: Path) -> Figures:
    jobs, accounts = scaled(_QUEUE, run.scale), f"$(seq -s, -f a%g {scaled(_ACCOUNTS, run.scale)})"
    _fill(side, work, jobs)
    script = f"""
        sacctmgr -i add account {accounts} >/dev/null
        sacctmgr -i add user $(seq -s, -f u%g {_USERS}) account={accounts} >/dev/null 2>&1
        has_lines {jobs} sacct -n -X -o jobid"""
    side.run(script, work)
    figures = _time(side, work, _large(run.scale), _LARGE_RUNS)
    if side.folder:
        figures["Client.jobs"] = _median_ms(Client(side.folder).jobs, _LARGE_RUNS)
    return figures


def _cancel(side: Side, work: Path, scale: float) -> Figures:
    _fill(side, work, scaled(_QUEUE, scale), hold=True)  # which Slurm takes sooner
    script = """
        . ./ids; scancel $RUNNING; while [ -n "$(squeue -h -t R,CG)" ]; do sleep 0.2; done
        all() { scancel -u "$(id -un)"; drained; }; timed all"""
    return {"scancel": side.run(script, work)[0]}


def run(run: Run) -> None:
    for name in run.sides:
        with run.attempt(name), SIDES[name](priorities=True) as side, scratch() as work:
            starts = _STARTS if "small" in run.parts else _STARTS[:1] * bool(side.folder)
            if starts:
                run.section.record(
                    name, _time(side, work, starts, scaled(_SMALL_RUNS // 2, min(run.scale, 1)))
                )
            side.run(_FURNISH, work)
            if "small" in run.parts:
                with run.attempt(f"small, {name}"):
                    run.section.record(name, _small(side, work, run.scale))
            if "large" in run.parts:
                run.section.record(name, _measure_large(run, side, work))
                run.section.record(name, _cancel(side, work, run.scale))
