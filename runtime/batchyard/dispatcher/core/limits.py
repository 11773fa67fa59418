"""Holds jobs to the limits of their associations and QOS."""

from msgspec.structs import replace

from batchyard.dispatcher.core import fit, lifecycle, partition_access
from batchyard.dispatcher.core.ledger import wording
from batchyard.dispatcher.core.ledger.book import Bucket
from batchyard.dispatcher.core.ledger.lines import Place
from batchyard.dispatcher.core.ledger.rules import SHARED, Kind, Rule
from batchyard.dispatcher.core.ledger.tally import Holding
from batchyard.dispatcher.core.partition_access import Finding
from batchyard.dispatcher.core.state import State
from batchyard.model.job import Job, JobSpec, JobState, Reason
from batchyard.model.manifest import Partition
from batchyard.model.resources import Share, Totals, total

_SWEEP_SECONDS = 5
_MAX_BUCKETS = 10_000


def _bucket(state: State, job: Job, partition: str) -> Bucket:
    return state.ledger.bucket(job.owner.user, job.spec, partition)


def _request(state: State, job: Job, partition: str) -> tuple[JobSpec, Totals]:
    """With that partition's defaults."""
    if not job.spec.partitions:
        return job.spec, job.requested
    spec = job.spec.in_partition(partition)
    return spec, fit.requested(state, spec)


def _place(job: Job) -> Place:
    return -job.priority, job.family, job.id


def as_seen(state: State, job: Job, partition: Partition) -> Partition:
    """With the bounds on nodes and time that hold for this job, whose QOS and limits may move them."""
    bounds = _bucket(state, job, partition.name).bounds
    return replace(partition, **bounds) if bounds else partition


def unentitled(bucket: Bucket) -> Finding | None:
    (user, account, qos, _), terms, own = bucket.key, bucket.terms, bucket.association
    if terms.enforcement.associations and terms.confined_to:
        usable = ", ".join(terms.confined_to)
        return (
            Reason.INVALID_ACCOUNT,
            f"user {user} may use account {own.account} only in these partitions: {usable}",
        )
    if terms.enforcement.associations and not (own.id and account.lower() in ("", own.account)):
        return Reason.INVALID_ACCOUNT, f"user {user} is in no account" + f" named {account}" * bool(account)
    if terms.checks_qos and not terms.knows_qos:
        return Reason.INVALID_QOS, f"there is no QOS {qos}"
    if terms.checks_qos and bucket.qos.name not in own.qos:
        usable = ", ".join(own.qos) or "none"
        return Reason.INVALID_QOS, f"user {user} in account {own.account} may use only these QOS: {usable}"
    return None


def broken_alone(bucket: Bucket, holding: Holding) -> Rule | None:
    safe, factor = bucket.terms.enforcement.safe, bucket.qos.usage_factor
    for rule in bucket.rules:
        need = rule.need(holding, factor)
        if rule.kind is Kind.LEAST:
            if need < rule.most:
                return rule
        elif need > rule.most and rule.kind is not Kind.SUBMITTED and (safe or rule.kind is not Kind.BUDGET):
            return rule
    return None


def _finding(state: State, job: Job, partition: str) -> Finding | None:
    bucket, (spec, least) = _bucket(state, job, partition), _request(state, job, partition)
    found = unentitled(bucket) or partition_access.obstacle(state, job.owner, bucket, spec.resources, least)
    if found or not bucket.rules:
        return found
    holding = state.ledger.holding(spec, partition, least, [])
    rule = broken_alone(bucket, holding)
    return (rule.reason, wording.alone(rule, holding, bucket.qos.usage_factor)) if rule else None


def obstacle(state: State, job: Job, partition: Partition) -> Reason | None:
    """What only a change of settings, or of the job, can lift."""
    finding = _finding(state, job, partition.name)
    return finding and finding[0]


def _shut(
    state: State, job: Job, bucket: Bucket, shares: tuple[Share, ...] | None
) -> tuple[Rule, float] | None:
    """The rule that has no room for the job, and how much it needs."""
    ledger, factor = state.ledger, bucket.qos.usage_factor
    nodes = [share.node for share in shares or ()]
    spec, least = _request(state, job, bucket.key[3])
    holding = ledger.holding(spec, spec.partition, total(shares) if shares else least, nodes)
    if shares and (rule := _broken_on(state, job, bucket, holding, shares)):
        return rule, 0
    ledger.count_promise(job, -1)
    try:
        for rule in bucket.shared_rules:
            need = rule.need(holding, factor)
            if rule.kind is Kind.HELD and rule.tres == "node":
                used = ledger.tallies[rule.scope].nodes
                need = sum(node not in used for node in nodes) if shares else max(0, need - len(used))
            elif rule.kind is Kind.BUDGET and not bucket.terms.enforcement.safe:
                need /= 60 * holding.minutes
            if need and need > ledger.room(rule) - ledger.lines.owed(rule, _place(job)):
                return rule, need
    finally:
        ledger.count_promise(job, 1)
    return None


def _broken_on(
    state: State, job: Job, bucket: Bucket, holding: Holding, shares: tuple[Share, ...]
) -> Rule | None:
    """A job may be offered more than it asked for, as with --exclusive, and more on one node than another."""
    if rule := broken_alone(bucket, holding):
        return rule
    for rule in bucket.rules:
        for share in shares if rule.kind is Kind.SIZE_ON_NODE else ():
            if rule.need(state.ledger.holding(job.spec, bucket.key[3], total((share,)), []), 1) > rule.most:
                return rule
    return None


def would_refuse(
    state: State, job: Job, partition: Partition, shares: tuple[Share, ...] | None
) -> Reason | None:
    bucket = _bucket(state, job, partition.name)
    shut = _shut(state, job, bucket, shares) if bucket.rules else None
    return shut[0].reason if shut else None


def gate(state: State, job: Job, partition: Partition, shares: tuple[Share, ...] | None) -> Reason | None:
    """What other jobs' starts can close. A job that is refused is reviewed again when there is room."""
    bucket = _bucket(state, job, partition.name)
    shut = _shut(state, job, bucket, shares) if bucket.rules else None
    if shut is None:
        if job.id in state.ledger.lines.of_job:
            state.ledger.lines.passed(job.id, state.ledger.line_key(job, partition.name))
        return None
    state.ledger.note(job)
    state.ledger.lines.join(_place(job), state.ledger.line_key(job, partition.name), *shut)
    return shut[0].reason


def explain(state: State, job: Job) -> str:
    """Empty unless a limit, or a partition's access, is in the job's way."""
    findings = [_hindrance(state, job, partition.name) for partition in state.partitions_of(job)]
    found = [each for each in findings if each]
    if given := [clause for reason, clause in found if reason is job.reason]:
        return given[0]
    return found[0][1] if found and all(findings) else ""


def _hindrance(state: State, job: Job, name: str) -> Finding | None:
    if finding := _finding(state, job, name):
        return finding
    bucket = _bucket(state, job, name)
    shut = _shut(state, job, bucket, None) if bucket.rules else None
    if shut is None:
        key = state.ledger.line_key(job, name)
        lines = (line for line in state.ledger.lines.of_job.get(job.id, ()) if line.key == key)
        shut = next(((line.rule, line.need) for line in lines if job.id in line.places), None)
    if shut is None:
        return None
    (rule, need), room = shut, state.ledger.room(shut[0])
    if rule.kind not in SHARED or not need:
        return rule.reason, wording.offered_too_much(rule)
    if need <= room and state.ledger.lines.owed(rule, _place(job)):
        return rule.reason, wording.owed(rule)
    return rule.reason, wording.crowded(rule, rule.most - room, need)


def tick(state: State) -> None:
    ledger = state.ledger
    if state.now >= ledger.next_sweep:
        ledger.next_sweep = state.now + _SWEEP_SECONDS
        ledger.lines.open_all()
        if not state.manifest.spec.enforcement.safe:
            _end_overspent(state)
        if len(ledger.buckets) > _MAX_BUCKETS + len(state.queue):
            ledger.prune()
    ledger.lines.tick()


def _end_overspent(state: State) -> None:
    for bucket in list(state.ledger.buckets.values()):
        for rule in bucket.shared_rules if bucket.holdings else ():
            if rule.kind is Kind.BUDGET and state.ledger.room(rule) <= 0:
                for id, holding in list(bucket.holdings.items()):
                    spends = holding.flowing and holding.amounts.get(rule.tres) and bucket.qos.usage_factor
                    if spends and state.jobs[id].state is JobState.RUNNING:
                        lifecycle.stop(state, state.jobs[id], JobState.TIMEOUT, rule.reason)
