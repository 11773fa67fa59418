"""Jobs' priorities, and the periodic calculation of age and fair share."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from batchyard.dispatcher.core import accrual
from batchyard.dispatcher.core.state import State
from batchyard.model import fair_tree, licenses, tres
from batchyard.model.accounts import Association
from batchyard.model.factors import Factors
from batchyard.model.job import MAX_PRIORITY, Job, JobState
from batchyard.model.manifest import Partition
from batchyard.model.policy import Weights, unit_weights

_FIRST = 4_294_901_760
_JOBS_IN_A_STEP = 500
_Item = TypeVar("_Item")


def of(state: State, job: Job, partition: Partition) -> int:
    """Higher goes first. It takes no notice of a hold."""
    spec, weights = job.spec, state.scales.weights
    if spec.priority:
        return spec.priority
    if weights is None:
        return max(1, _FIRST - job.family - spec.nice)
    return weigh(state, weights, factors_of(state, job, partition), spec.nice)


def weigh(state: State, weights: Weights, factors: Factors, nice: int) -> int:
    points = (
        weights.age * factors.age
        + weights.association * factors.association
        + weights.fair_share * factors.fair_share
        + weights.job_size * factors.job_size
        + weights.partition * factors.partition
        + weights.qos * factors.qos
    )
    for name, factor in factors.tres.items():
        points += state.scales.tres_weights[name] * factor
    return max(1, min(MAX_PRIORITY, int(points) - nice))


def factors_of(state: State, job: Job, partition: Partition) -> Factors:
    scales, asked, since = state.scales, job.requested, job.accruing_since
    bucket = state.ledger.bucket(job.owner.user, job.spec, partition.name)
    fair_share = scales.fair_share.get(bucket.payer)
    if fair_share is None:  # a newcomer, who is ranked at the next tick
        fair_share, scales.due = 0.0, min(scales.due, state.now) if scales.fair_share else scales.due
    size = min(1.0, (asked.nodes / scales.nodes + asked.cpus / scales.cpus) / 2)
    parts = {}
    if scales.tres_weights:
        held, whole = tres.amounts(asked), scales.partitions[partition.name]
        parts = {
            name: min(1.0, held[name] / whole[name])
            for name in scales.tres_weights
            if name in held and whole.get(name)
        }
    return Factors(
        min(1.0, max(0.0, scales.as_of - since) / scales.max_age) if since else 0.0,
        (bucket.association.priority or 0) / scales.top_association,
        fair_share,
        1 - size if state.manifest.spec.priority.favor_small else size,
        partition.priority_job_factor / scales.top_partition,
        bucket.qos.priority / scales.top_qos,
        parts,
    )


def highest(state: State, job: Job) -> int:
    return max((of(state, job, partition) for partition in state.partitions_of(job)), default=job.priority)


def settings_changed(state: State) -> None:
    """After any change to the manifest, the accounts, the QOS or their usage."""
    spec, scales = state.manifest.spec, state.scales
    affected = state.ledger.revise(spec)
    scales.weights = spec.priority.weights if spec.priority.weighted else None
    if scales.weights:
        scales.tres_weights, scales.max_age = unit_weights(scales.weights.tres), spec.priority.max_age_seconds
        scales.top_qos = max(1, *(qos.priority for qos in state.qos.values()))
        scales.top_partition = max(1, *(partition.priority_job_factor for partition in spec.partitions))
        scales.top_association = max(1, *(row.priority or 0 for row in associations(state)))
        sizes = {node_set.name: tres.of_node_set(node_set) for node_set in spec.node_sets}
        whole = sum(map(Counter, sizes.values()), Counter[str]())
        scales.nodes, scales.cpus = whole["node"] or 1, whole["cpu"] or 1
        for partition in spec.partitions:
            scales.partitions[partition.name] = sum(
                (Counter(sizes[name]) for name in partition.node_sets),
                Counter(licenses.as_tres(spec.licenses.items())),
            )
        if not scales.as_of:
            _calculate(state)
        scales.due = state.now
    else:
        scales.as_of = 0
        state.background.pop("priorities", None)
    if affected:
        reviews = _review(state, sorted(affected), state.background.pop("reviews", iter(())))
        next(reviews, None)
        state.background["reviews"] = reviews


def _steps(items: Iterable[_Item]) -> Iterator[list[_Item]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, _JOBS_IN_A_STEP)), [])


def _review(state: State, ids: list[int], earlier: Iterator[None]) -> Iterator[None]:
    for step in _steps(ids):
        state.to_review.update(dict.fromkeys(step))
        yield
    yield from earlier


def tick(state: State) -> None:
    scales = state.scales
    if scales.weights and state.now >= scales.due and "priorities" not in state.background:
        scales.due = state.now + state.manifest.spec.priority.calc_period_seconds
        state.background["priorities"] = _refresh(state)


def _calculate(state: State) -> None:
    scales, now = state.scales, state.now
    scales.as_of = now
    if scales.weights and scales.weights.fair_share:
        usage = {
            scope.payer: meter.read(now).get("billing", 0.0)
            for scope, meter in state.ledger.meters.items()
            if scope.user
        }
        scales.fair_share = {
            key: each.factor for key, each in fair_tree.rank(associations(state), usage).items()
        }


def _refresh(state: State) -> Iterator[None]:
    for _ in _steps(accrual.share_out(state)):
        yield
    _calculate(state)
    for step in _steps(list(state.queue)):
        for id in step:
            job = state.queue.get(id)
            if job and not job.accruing_since:
                accrual.lift(state, job)
            if job and job.state is JobState.PENDING and not job.hold and highest(state, job) != job.priority:
                state.to_review[id] = None
        yield


def associations(state: State) -> list[Association]:
    """With the users who have had jobs and no association."""
    directory, ledger = state.directory, state.ledger
    rows = [row for user in directory.associations for row in directory.associations_of(user)]
    payers = {bucket.payer for bucket in ledger.buckets.values() if bucket.jobs}
    strangers = (scope for scope in ledger.meters if scope.user and scope.user not in directory.associations)
    payers.update(scope.payer for scope in strangers if ledger.meters[scope].seconds)
    return rows + [
        Association(0, account, user, partition=partition)
        for account, user, partition in payers
        if directory.has(account) and not directory.has(account, user, partition)
    ]
