"""Expected starts. They are worked out in the background, and only while somebody asks."""

from collections.abc import Iterator

from batchyard.dispatcher.core import priority, scheduling
from batchyard.dispatcher.core.events import Asked, Wait
from batchyard.dispatcher.core.outlook import Outlook
from batchyard.dispatcher.core.state import State
from batchyard.model import hostlist
from batchyard.model.job import Job
from batchyard.plugins.sched.interface import Candidate, Start
from batchyard.plugins.sched.placement import place
from batchyard.plugins.sched.present import place_now

FORECAST = -2
"""The key that callers wait on."""
_REFRESH_SECONDS = 30


def require(state: State, call: Asked) -> None:
    """Parks the call until a forecast has been made since it arrived."""
    if call.forecast is None and not state.store_problem:
        scheduling.advance(state)
        if next(state.scheduler.waiting(state.pool), None) or state.forecast_jobs or state.pool.windows:
            _wait(state, call, [])


def refresh(state: State) -> None:
    """For those who only list jobs, and take the last forecast as it is."""
    if state.uptime - state.forecast_uptime >= _REFRESH_SECONDS and not state.store_problem:
        first = next(state.scheduler.waiting(state.pool), None)
        if first and state.now - first.since >= _REFRESH_SECONDS / 3:
            _begin(state)


def try_out(state: State, call: Asked, job: Job) -> Job:
    """Gives a job that is not queued its likely nodes and, if there is one, its likely start."""
    pool, job.eligible = state.pool, max(job.submitted, job.spec.begin)
    candidates = [
        scheduling.candidate(state, job, partition, priority.of(state, job, partition))
        for partition in state.partitions_of(job)
    ]
    if call.forecast is None and not state.store_problem:
        scheduling.advance(state)
        alone = job.eligible <= state.now and next(state.scheduler.waiting(pool), None) is None
        first = candidates[0]
        if alone and (shares := place_now(pool, pool.open_to(first, state.now), first.resources)):
            call.forecast = [(Start(first, shares), job.eligible)]
        else:
            _wait(state, call, candidates)
    if call.forecast:
        (candidate, job.allocation), when = min(call.forecast, key=lambda found: found[1])
        job.started, job.spec = int(when), job.spec.in_partition(candidate.partition)
    else:
        nodes = pool.nodes_of(job.spec.partition, job.spec.reservation)
        job.allocation = place(pool, nodes, job.spec.resources, empty=True) or ()
    return job


def _wait(state: State, call: Asked, newcomers: list[Candidate]) -> None:
    state.awaiting_forecast[call] = newcomers
    _begin(state)
    raise Wait(FORECAST)


def _begin(state: State) -> None:
    state.forecast_uptime = state.uptime
    state.background.setdefault("forecast", _work(state))


def _work(state: State) -> Iterator[None]:
    """One forecast serves all who only want to see it; each trial needs its own."""
    waiting, first = state.awaiting_forecast, True
    while waiting or first:
        trial = next((call for call in waiting if waiting[call]), None)
        onlookers, first = [call for call in waiting if not waiting[call]], False
        if onlookers or not trial:
            yield from _note_starts(state)
            _answer(state, onlookers, [])
        if trial and (newcomers := waiting.get(trial)):
            found = []
            for expected in _expected(state, newcomers):
                if expected and expected[0].candidate in newcomers:
                    found.append(expected)
                if len(found) == len(newcomers):
                    break
                yield
            _answer(state, [trial], found)


def _expected(state: State, newcomers: list[Candidate]) -> Iterator[tuple[Start, float] | None]:
    pool = state.pool
    for expected in state.scheduler.forecast(pool, Outlook(state, lambda *_: True), newcomers):
        yield expected
        if state.pool is not pool:
            return


def _note_starts(state: State) -> Iterator[None]:
    found: dict[int, tuple[int, str]] = {}
    for expected in _expected(state, []):
        if expected:
            (candidate, shares), when = expected
            if candidate.job not in found or when < found[candidate.job][0]:
                found[candidate.job] = int(when), hostlist.compress([share.node for share in shares])
        yield
    for id in state.forecast_jobs.union(found):
        if job := state.queue.get(id):
            job.expected_start, job.expected_nodes = found.get(id, (0, "")) if not job.started else (0, "")
    state.forecast_jobs = set(found)


def _answer(state: State, calls: list[Asked], found: list[tuple[Start, float]]) -> None:
    for call in calls:
        state.awaiting_forecast.pop(call, None)
        call.forecast = found
    state.woken.add(FORECAST)
