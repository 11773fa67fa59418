"""sshare, sprio and `scontrol top`."""

from collections.abc import Hashable

from msgspec.structs import replace

from batchyard.dispatcher.core import paging, priority, selection
from batchyard.dispatcher.core.access import require_administrator
from batchyard.dispatcher.core.events import Asked
from batchyard.dispatcher.core.state import State
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.factors import JobPriority, Priorities, Shares
from batchyard.model.job import MAX_PRIORITY, Job, JobState
from batchyard.model.limits import MAX_NUMBER
from batchyard.model.qos import Consumption
from batchyard.transport.requests import GetPriorities, GetShares, Outcome, Top


def get_shares(state: State, call: Asked, request: GetShares) -> Shares:
    now, ledger = state.now, state.ledger
    used = [Consumption(*key[1:], seconds=meter.read(now)) for key, meter in ledger.meters.items() if key[2]]
    committed = [
        Consumption(*bucket.payer, seconds=bucket.committed(now))
        for bucket in ledger.buckets.values()
        if bucket.holdings
    ]
    return Shares(priority.associations(state), used, committed)


def get_priorities(state: State, call: Asked, request: GetPriorities) -> Priorities:
    wanted, weights = request.filter, state.scales.weights
    if weights is None or not request.jobs:
        return Priorities(weights)
    known = state.queue
    if wanted.refs:
        known = {job.id: job for ref in wanted.refs for job, _ in selection.resolve(state, ref)}
    jobs, next_page = paging.cut(known, request.page, wanted.sieve())
    pending, now = JobState.PENDING, int(state.now)
    alike: dict[Hashable, tuple[Job, list[int]]] = {}
    for job in jobs:
        if job.state is pending and 0 < job.eligible <= now:
            spec = job.spec
            key = (
                job.owner.user, spec.account, spec.qos, spec.partitions or spec.partition,
                spec.nice, spec.priority, job.accruing_since, job.requested,
            )  # fmt: skip
            if group := alike.get(key):
                group[1].append(job.id)
            else:
                alike[key] = job, [job.id]
    found = []
    for job, ids in alike.values():
        spec = job.spec
        for name in job.partitions:
            if name in state.partitions and (not wanted.partitions or name in wanted.partitions):
                factors = None if spec.priority else priority.factors_of(state, job, state.partitions[name])
                points = priority.weigh(state, weights, factors, spec.nice) if factors else spec.priority
                found.append(JobPriority(ids, job.owner.user, name, points, spec.nice, factors))
    return Priorities(weights, found, next_page)


def top(state: State, call: Asked, request: Top) -> Outcome:
    """Ahead of the owner's other jobs of that partition, account and QOS, in the order given."""
    require_administrator(state, call, "move a job ahead; its owner may raise the others' nice values")

    def lift(job: Job) -> None:
        if job.state is not JobState.PENDING:
            raise RequestError(ErrorCode.JOB_NOT_PENDING, f"job {job.ref} has started")
        spec = job.spec
        others = (
            state.jobs[id] for id in state.ledger.bucket(job.owner.user, spec, spec.partition).jobs - {job.id}
        )
        best = max((other.priority for other in others if other.state is JobState.PENDING), default=0)
        own = priority.highest(state, job)
        if own <= best:
            if spec.priority:
                job.spec = replace(spec, priority=min(MAX_PRIORITY, best + 1))
            else:
                job.spec = replace(spec, nice=max(2 - MAX_NUMBER, spec.nice - (best + 1 - own)))
            job.priority = 0 if job.hold else best + 1
            state.save(job)
            state.to_review[job.id] = None

    return selection.apply(state, call, replace(request.filter, refs=request.filter.refs[::-1]), lift)
