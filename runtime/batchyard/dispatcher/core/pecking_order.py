"""Who may preempt whom, and what becomes of the victim."""

from batchyard.dispatcher.core.lending import Standing
from batchyard.dispatcher.core.state import State
from batchyard.model.job import Job
from batchyard.model.preemption import PreemptMode
from batchyard.model.qos import NORMAL, Qos


def standing(job: Job) -> Standing:
    return job.spec.partition, job.spec.qos or NORMAL


def _qos(state: State, who: Standing) -> Qos:
    return state.directory.qos.get(who[1]) or state.directory.qos[NORMAL]


def rank(state: State, who: Standing) -> int:
    """The lowest give way first, and resume last."""
    if state.manifest.spec.preemption.by == "qos":
        return _qos(state, who).priority
    return state.partitions[who[0]].priority_tier if who[0] in state.partitions else 0


def mode(state: State, victim: Standing) -> PreemptMode:
    settings, partition = state.manifest.spec.preemption, state.partitions.get(victim[0])
    if settings.by == "qos":
        own = _qos(state, victim).preempt_mode
        return settings.mode if own == "cluster" else own
    return (partition.preempt_mode or settings.mode) if partition and settings.by == "partition" else "none"


def grace_seconds(state: State, victim: Standing) -> int:
    if state.manifest.spec.preemption.by == "qos":
        return _qos(state, victim).grace_seconds
    return state.partitions[victim[0]].grace_seconds


def may_preempt(state: State, preemptor: Standing, victim: Standing) -> bool:
    if mode(state, victim) == "none":
        return False
    if state.manifest.spec.preemption.by == "qos":
        return _qos(state, victim).name in _qos(state, preemptor).preempt
    return rank(state, preemptor) > rank(state, victim)


def reach(state: State, qos: str) -> int:
    """How many QOS it may preempt, directly or through others. Preemptors go first in the queue."""
    if state.manifest.spec.preemption.by != "qos":
        return 0
    found, unseen = set(), list(_qos(state, ("", qos or NORMAL)).preempt)
    while unseen:
        if (name := unseen.pop()) not in found and name in state.directory.qos:
            found.add(name)
            unseen += state.directory.qos[name].preempt
    return len(found)


def enrol(state: State, job: Job) -> None:
    """It has started. Every job is listed, since a QOS may become preemptable at any time."""
    state.lending.preemptable.setdefault(standing(job), {})[job.id] = job


def strike_off(state: State, job: Job) -> None:
    state.lending.preemptable.get(standing(job), {}).pop(job.id, None)


def enrol_all(state: State) -> None:
    """After a change of the manifest."""
    spec, lending = state.manifest.spec, state.lending
    lending.configured = spec.preemption.by != "none" or any(p.oversubscribe > 1 for p in spec.partitions)
    lending.preemptable, lending.setbacks = {}, {}
    placed = {id for shares in state.occupants.values() for id in shares} if lending.configured else ()
    for job in sorted((state.jobs[id] for id in placed), key=lambda job: (job.started, job.id)):
        enrol(state, job)
