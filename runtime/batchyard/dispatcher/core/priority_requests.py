"""sshare, sprio and `scontrol top`."""

from collections.abc import Iterable

from msgspec.structs import replace

from batchyard.dispatcher.core import priority, selection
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
    if state.scales.weights is None or not request.jobs:
        return Priorities(state.scales.weights)
    wanted = request.filter
    jobs: Iterable[Job] = state.queue.values()
    if wanted.refs:
        jobs = {job.id: job for ref in wanted.refs for job, _ in selection.resolve(state, ref)}.values()
    found = [
        JobPriority(
            job.id, job.owner.user, partition.name, priority.of(state, job, partition), job.spec.nice,
            None if job.spec.priority else priority.factors_of(state, job, partition),
        )
        for job in replace(wanted, partitions=()).sieve()(jobs)
        if job.state is JobState.PENDING and 0 < job.eligible <= state.now
        for partition in state.partitions_of(job)
        if not wanted.partitions or partition.name in wanted.partitions
    ]  # fmt: skip
    return Priorities(state.scales.weights, found)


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
