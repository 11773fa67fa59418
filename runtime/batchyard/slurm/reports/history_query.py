"""What sacct's options ask for, and the rows that answer them. Nothing here needs a running cluster."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest
from operator import attrgetter
from time import time
from typing import TypeVar

from msgspec.structs import replace

from batchyard.model import hostlist
from batchyard.model.filters import JobFilter
from batchyard.model.job import Job, JobState
from batchyard.model.resources import total
from batchyard.model.step import Step, Usage
from batchyard.model.units import parse_minutes
from batchyard.model.usage import NEVER
from batchyard.slurm.reports import history_fields, job_facts, selection
from batchyard.slurm.reports.ledger import Entry
from batchyard.slurm.reports.selection import Selection, Selector, all_items, items
from batchyard.slurm.reports.view import View
from batchyard.slurm.session import CommandError, Session
from batchyard.slurm.times import parse_time
from batchyard.transport.requests import GetHistory, Jobs

Run = TypeVar("Run", Job, Step)
JobTest = Callable[[Job], bool]

_UNACCOUNTED = "COMPLETING CONFIGURING RESV_DEL_HOLD REQUEUE_FED REQUEUE_HOLD SIGNALING STAGE_OUT STOPPED"
_NO_USAGE = Usage()
_ATTEMPT = attrgetter("attempt")


@dataclass(frozen=True)
class Query:
    request: GetHistory
    chosen: Selection
    tests: list[JobTest]
    """What the request's filter cannot say."""
    duplicates: bool
    window: tuple[int, int] | None
    """To which times are cut."""
    period: tuple[int, int]
    states: list[str]
    qos: list[str]
    users: frozenset[str]
    """As they were named. Empty for everybody."""
    strangers: list[str]
    """Those of them that this host does not know, and that only imported jobs can belong to."""

    def runs(self, found: Jobs) -> list[tuple[Job, Sequence[Step]]]:
        """Each row with its steps, in sacct's order."""
        steps: dict[tuple[int, int], list[Step]] = {}
        for step in sorted(found.steps, key=job_facts.step_order):
            steps.setdefault((step.job, step.attempt), []).append(step)
        rows = [_since_resize(job) if job.resized > job.started else job for job in found.jobs]
        for test in self.tests:
            rows = list(filter(test, rows))
        if not self.duplicates and any(map(_ATTEMPT, rows)):
            # The parts of a resized run are not duplicates.
            latest = {job.id: job.attempt for job in rows}
            rows = [job for job in rows if job.attempt == latest[job.id]]
        runs: list[tuple[Job, Sequence[Step]]] = []
        for job, following in zip_longest(rows, rows[1:]):
            key = job.id, job.attempt
            own = steps.get(key, ())
            if following and following.id == job.id and following.attempt == job.attempt:
                earlier = [step for step in own if step.started < job.ended or step.id < 0]
                own, steps[key] = earlier, list(own[len(earlier) :])
            runs.append((job, own))
        runs.sort(key=partial(_order, {}))
        if self.window or self.chosen.names_steps:
            return [(self._cut(job), [self._cut(s) for s in own if self._wants(job, s)]) for job, own in runs]
        return runs

    def entries(self, found: Jobs, *, allocations: bool) -> list[Entry]:
        entries, every_job = [], allocations or not self.chosen.names_steps
        for job, steps in self.runs(found):
            if every_job or self.chosen.includes(job):
                entries.append(Entry(job, None, cpu_usage(steps) if steps else _NO_USAGE))
            for step in steps:
                entries.append(Entry(job, step, step.usage))
        return entries

    def _wants(self, job: Job, step: Step) -> bool:
        if self.window and (step.started > self.window[1] or 0 < step.ended < self.window[0]):
            return False
        return self.chosen.includes(job, step)

    def _cut(self, run: Run) -> Run:
        if self.window is None:
            return run
        since, until = self.window
        started = min(max(run.started, since), until) if run.started else 0
        return replace(run, started=started, ended=min(run.ended or until, until))


def cpu_usage(steps: Sequence[Step]) -> Usage:
    user = system = 0.0
    for step in steps:
        user += step.usage.user_seconds
        system += step.usage.system_seconds
    return Usage(0, user, system)


def _since_resize(job: Job) -> Job:
    """So that the parts of a run add up to it."""
    since, suspended = job.resized, job.suspended_seconds - job.suspended_before_resize
    return replace(job, submitted=since, eligible=since, started=since, suspended_seconds=suspended)


def _order(latest: dict[int, int], run: tuple[Job, object]) -> tuple[int, int, bool, int, int]:
    """A job's rows come in order, and keep it even if the clock was set back between them."""
    job = run[0]
    latest[job.id] = submitted = max(job.submitted, latest.get(job.id, 0))
    task = job.array_task if job.array_id else None
    return submitted, job.array_id or 0, task is None, task or 0, job.id


async def read_query(session: Session, found: list[tuple[str, str]], view: View) -> Query:
    options, listed = dict(found), partial(all_items, found)
    chosen = read_selection("sacct", ",".join(listed("jobs")))
    view.picked_arrays = {ref.id for ref in chosen.refs if ref.tasks}
    states = [_state(name) for name in listed("state")]
    since, until = _window(session, options, view, by_job=bool(chosen.refs), by_state=bool(states))
    try:
        nodes = hostlist.expand(options.get("nodelist", ""))
    except ValueError as error:
        raise CommandError(f"sacct: error: {error}") from None
    users = _users(session, found, everyone=bool(chosen.refs or nodes))
    uids = {name: await session.user_id(name) for name in users}
    wanted = JobFilter(
        refs=chosen.refs,
        uids=tuple(uid for uid in uids.values() if uid is not None),
        gids=await _numbers(listed("group"), session.group_id, "group"),
        names=tuple(listed("name")),
        partitions=tuple(listed("partition")),
        accounts=tuple(listed("accounts")),
        wckeys=tuple(listed("wckeys")),
        nodes=tuple(nodes),
        states=selection.known_states(states),
    )
    tests = _limits(options)
    if states:
        tests.append(lambda job: job.state is not JobState.PENDING or 0 < job.eligible <= until)
    elif not chosen.refs:
        tests.append(lambda job: 0 < job.eligible <= until)
    if qos := {name.lower() for name in listed("qos")}:
        tests.append(lambda job: job_facts.qos(job) in qos)
    if features := listed("constraints"):
        tests.append(lambda job: all(feature in job_facts.features(job) for feature in features))
    if reasons := {name.lower() for name in listed("reason")}:
        tests.append(lambda job: history_fields.reason(job, view).lower() in reasons)
    clusters = {name.lower() for name in listed("clusters")} or {view.cluster.lower()}
    if "allclusters" in options or "-1" in clusters:
        clusters = {"all"}
    own = not clusters.isdisjoint({view.cluster.lower(), "all"})
    own = own and bool(wanted.states or not states) and bool(wanted.uids or not users)
    # An open end, since the dispatcher's clock may be ahead of this one.
    end = until if "endtime" in options or until != view.now else None
    request = GetHistory(wanted, since, end, True, "allocations" not in options, own, tuple(clusters))
    window = (since, until) if "truncate" in options else None
    strangers = [name for name, uid in uids.items() if uid is None]
    if users == [str(session.identity.uid)]:
        users.append(session.identity.user)
    asked = (since, until), states, list(qos), frozenset(users), strangers
    return Query(request, chosen, tests, "duplicates" in options, window, *asked)


def read_selection(command: str, text: str) -> Selection:
    selectors = []
    for item in selection.job_items(text):
        try:
            selectors.append(Selector.parse(item))
        except ValueError:
            raise CommandError(f"{command}: fatal: Bad job/step specified: {item}") from None
    return Selection(selectors)


def _state(text: str) -> str:
    name = selection.state_name(text)
    if name is None:
        raise CommandError(f"sacct: fatal: unrecognized job state value '{text}'")
    if name in _UNACCOUNTED.split():
        raise CommandError(f"sacct: fatal: job state {text} is not supported / accounted")
    return name


def _window(
    session: Session, options: Mapping[str, str], view: View, *, by_job: bool, by_state: bool
) -> tuple[int, int]:
    def given(name: str) -> int | None:
        try:
            return parse_time(options[name], session.environment, past=True) if name in options else None
        except ValueError:
            raise CommandError(f"Invalid time specification (pos=0): {options[name]}") from None

    start, end = given("starttime"), given("endtime")
    view.now = max(view.now, int(time()))  # `-S now` may have been read in the next second
    if end is None:
        end = start if by_state and start is not None else view.now
    if start is None:
        start = 0 if by_job else view.now if by_state else view.clock.midnight()
    if start > end:
        raise CommandError(
            f"sacct: error: Start time ({view.clock(start)}) requested is after end time ({view.clock(end)})."
        )
    return start, end


def _users(session: Session, found: list[tuple[str, str]], *, everyone: bool) -> list[str]:
    """Root sees everybody's jobs by default, and so does anybody who names jobs or nodes."""
    names: list[str] = []
    for option, value in found:
        if option == "allusers" or (option == "user" and value in ("-1", "ALL")):
            names, everyone = [], True
        elif option == "user":
            names += items(value)
    return names if names or everyone or not session.identity.uid else [str(session.identity.uid)]


async def _numbers(
    names: list[str], look_up: Callable[[str], Awaitable[int | None]], kind: str
) -> tuple[int, ...]:
    numbers = []
    for name in dict.fromkeys(names):
        number = await look_up(name)
        if number is None:
            raise CommandError(f"sacct: error: Invalid {kind} id: {name}")
        numbers.append(number)
    return tuple(numbers)


def ranges(options: Mapping[str, str]) -> tuple[range | None, range | None, range | None]:
    """The numbers of nodes and of CPUs, and the time limits, that are asked for. No limit counts as NEVER."""
    nodes = _range(options["nnodes"], "node") if "nnodes" in options else None
    cpus = _range(options["ncpus"], "cpu") if "ncpus" in options else None
    if not (least := options.get("timelimit-min")):
        return nodes, cpus, None
    try:
        low, high = parse_minutes(least), parse_minutes(options.get("timelimit-max", least))
    except ValueError as error:
        raise CommandError(f"sacct: error: {error}") from None
    return nodes, cpus, range(low or NEVER, (high or NEVER) + 1)


def _limits(options: Mapping[str, str]) -> list[JobTest]:
    tests: list[JobTest] = []
    nodes, cpus, minutes = ranges(options)
    if nodes is not None:
        tests.append(lambda job: len(job.allocation) in nodes)
    if cpus is not None:
        tests.append(lambda job: total(job.allocation).cpus in cpus)
    if minutes is not None:
        tests.append(lambda job: (job.spec.time_limit or NEVER) in minutes)
    return tests


def _range(text: str, what: str) -> range:
    ends = text.split("-")
    if len(ends) > 2 or not all(end.isdecimal() and len(end) < 10 for end in ends):
        raise CommandError(f'sacct: error: Invalid numeric value "{text}" for requested {what} range.')
    return range(int(ends[0]), int(ends[-1]) + 1)
