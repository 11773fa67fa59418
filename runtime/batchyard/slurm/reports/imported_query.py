"""Which imported jobs and steps answer sacct's options."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import filterfalse
from operator import attrgetter

from msgspec.msgpack import Decoder
from msgspec.structs import replace

from batchyard.model import indexes
from batchyard.model.hostlist import name_set
from batchyard.model.step import step_name
from batchyard.model.usage import NEVER, Run, amounts
from batchyard.slurm.reports.history_query import Query, ranges
from batchyard.slurm.reports.imported_fields import StepLine
from batchyard.slurm.reports.selection import Selector

_decode = Decoder(list[Run]).decode


def imported_text(
    batches: Sequence[bytes], query: Query, options: Mapping[str, str], show: Callable[[list[Run]], str]
) -> list[str]:
    """A batch at a time, which stays in the processor's cache, and from the last: its attempt is shown."""
    tests, pieces = list(_tests(query, options)), []
    shown: set[int] = set()
    for batch in reversed(batches):
        runs = list(filterfalse(attrgetter("hidden"), _decode(batch)))
        for test in tests:
            runs = list(filter(test, runs))
        if not query.duplicates:
            runs = _last_attempts(runs, shown)
        if "allocations" not in options and any(map(attrgetter("steps"), runs)):
            runs = [line for run in runs for line in _with_steps(run, query)]
        pieces.append(show([_cut(run, *query.window) for run in runs] if query.window else runs))
    return pieces[::-1]


def _last_attempts(runs: list[Run], shown: set[int]) -> list[Run]:
    """The parts of a resized run are not duplicates."""
    kept = []
    for run in reversed(runs):
        if run.job not in shown or run.state == "RESIZING":
            shown.add(run.job)
            kept.append(run)
    return kept[::-1]


def _tests(query: Query, options: Mapping[str, str]) -> Iterator[Callable[[Run], object]]:
    wanted, (since, until) = query.request.filter, query.period

    def one_of(field: str, choices: Sequence[object]) -> Callable[[Run], bool]:
        value, allowed = attrgetter(field), frozenset(choices)
        return lambda run: value(run) in allowed

    lists = wanted.gids, wanted.names, wanted.partitions, wanted.accounts, wanted.wckeys, query.qos
    for field, choices in zip(("gid", "name", "partition", "account", "wckey", "qos"), lists, strict=True):
        if choices:
            yield one_of(field, choices)
    if query.users:
        yield lambda run: run.user in query.users or run.uid in wanted.uids
    if wanted.refs:
        yield lambda run: any(_is_named(run, each) for each in query.chosen.selectors)
    if wanted.nodes:
        yield lambda run: not name_set(run.nodes).isdisjoint(wanted.nodes)
    if query.states:
        yield lambda run: any(_was(run, state, since, until) for state in query.states)
    elif not wanted.refs:
        yield lambda run: 0 < run.eligible <= until
    nodes, cpus, minutes = ranges(options)
    if nodes is not None:
        yield lambda run: amounts(run.tres).get("node", 0) in nodes
    if cpus is not None:
        yield lambda run: amounts(run.tres).get("cpu", 0) in cpus
    if minutes is not None:
        yield lambda run: (run.time_limit or NEVER) in minutes
    if options.get("reason") or options.get("constraints"):  # neither is imported
        yield lambda run: False


def _is_named(run: Run, selector: Selector) -> bool:
    if selector.job.tasks is None:
        return selector.job.id in (run.job, run.family)
    task = run.label.partition("_")[2]
    return (
        selector.job.id == run.family and task.isdigit() and indexes.contains(selector.job.tasks, int(task))
    )


def _was(run: Run, state: str, since: int, until: int) -> bool:
    if state == "PENDING":
        return 0 < run.eligible <= until and (run.started or run.until) > since
    if state == "RUNNING":
        return 0 < run.started <= until
    if state == "SUSPENDED":
        return any(start <= until and (end or NEVER) >= since for start, end in run.suspensions)
    return run.state.partition(" ")[0] == state and 0 < run.ended <= until


def _with_steps(run: Run, query: Query) -> Iterator[Run]:
    named: list[int | None] = [None]
    if query.chosen.names_steps:
        named = [selector.step for selector in query.chosen.selectors if _is_named(run, selector)]
    if None in named:
        yield run
    labels = {"extern" if step == -4 else step_name(step) for step in named if step is not None}
    since, until = query.window or (0, NEVER)
    for step in run.steps:
        if (
            (None in named or step.label in labels)
            and step.started <= until
            and (step.ended or NEVER) >= since
        ):
            yield StepLine.of(run, step)


def _cut(run: Run, since: int, until: int) -> Run:
    ended = min(run.until, until)
    return replace(run, started=max(run.started, since) if run.started else ended, ended=ended)
