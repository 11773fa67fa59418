"""Holds submissions and updates to the site's policy, which the shell consults for them.

A request is handed over before it has changed anything, and asked again with the verdicts. What the policy
made of a job is then checked like any user's request.
"""

from collections.abc import Callable, Container, Hashable, Mapping
from contextlib import suppress
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from batchyard.dispatcher.core import accounts, selection
from batchyard.dispatcher.core.access import is_administrator, may_control
from batchyard.dispatcher.core.events import Asked, Consult, Refer
from batchyard.dispatcher.core.state import State
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.filters import JobFilter
from batchyard.model.job import Job, JobSpec, JobState
from batchyard.model.printable import printable
from batchyard.model.process import Identity
from batchyard.model.submit_policy import FIXED_FIELDS, Question, failure
from batchyard.transport.requests import Submission

Notes = dict[int, tuple[str, ...]]
_BOOKING = attrgetter("account", "qos", "wckey")


def screen(
    state: State, call: Asked, submissions: tuple[Submission, ...], earlier: Container[str]
) -> tuple[tuple[Submission, ...], Notes]:
    """As the policy leaves them, and its notes by their place. Those with an earlier origin are let be."""
    if not state.manifest.spec.submit_policy.enabled:
        return submissions, {}
    fresh = {place: each for place, each in enumerate(submissions) if each.spec.origin not in earlier}
    default, privileged = state.manifest.spec.default_partition or "", is_administrator(state, call)
    user = call.caller
    questions: dict[Hashable, Question] = {
        place: Question(user, _as_booked(state, user, each.spec), each.script, default, privileged)
        for place, each in fresh.items()
        if place not in call.verdicts
    }
    _consult(call, questions)
    screened, notes = list(submissions), {}
    for place, each in fresh.items():
        spec, said = _ruling(call, place, each.spec)
        screened[place] = replace(each, spec=spec)
        if said:
            notes[place] = said
    return tuple(screened), notes


def _as_booked(state: State, owner: Identity, spec: JobSpec) -> JobSpec:
    """So that leaving the account out, or spelling a name in capitals, gets round no rule."""
    with suppress(RequestError):
        account, qos, wckey = _BOOKING(accounts.with_defaults(state, owner.user, spec))
        return replace(spec, account=account, qos=spec.qos and qos, wckey=spec.wckey and wckey)
    return spec


def review(state: State, call: Asked, wanted: JobFilter, propose: Callable[[Job], JobSpec]) -> None:
    """Asks about each job that an update names. An array's tasks that are alike count as one."""
    if not state.manifest.spec.submit_policy.enabled:
        return
    named = [job for ref in wanted.refs for job, _ in selection.resolve(state, ref)]
    default, privileged = state.manifest.spec.default_partition or "", is_administrator(state, call)
    questions: dict[Hashable, Question] = {}
    for job in wanted.sieve()(named if wanted.refs else state.queue.values()):
        if job.active and may_control(state, call, job) and (key := _key(job)) not in call.verdicts:
            with suppress(RequestError):  # which the update itself will report
                spec, script = propose(job), state.families[job.family].script
                if _BOOKING(spec) != _BOOKING(job.spec):
                    spec = _as_booked(state, job.owner, spec)
                started = job.state is not JobState.PENDING
                questions[key] = Question(
                    job.owner, spec, script, default, privileged, job.family, job.spec, started
                )
    _consult(call, questions)


def revise(state: State, call: Asked, job: Job, spec: JobSpec, any_time: tuple[str, ...]) -> JobSpec:
    """After `review`. Of a job that has started, only the fields in `any_time` can still change."""
    if not state.manifest.spec.submit_policy.enabled:
        return spec
    if (key := _key(job)) not in call.verdicts:
        raise failure()
    revised, said = _ruling(call, key, spec)
    call.notes.update(dict.fromkeys(said))
    if job.state is JobState.PENDING:
        return revised
    return replace(
        spec, **{name: value for name in any_time if (value := getattr(revised, name)) is not None}
    )


def _key(job: Job) -> Hashable:
    """A job that changes while the policy thinks is put to it again."""
    return msgspec.msgpack.encode((job.family, job.state, job.hold, job.spec))


def _consult(call: Asked, questions: Mapping[Hashable, Question]) -> None:
    if questions:
        raise Refer(Consult(call, questions))


def _ruling(call: Asked, key: Hashable, spec: JobSpec) -> tuple[JobSpec, tuple[str, ...]]:
    verdict = call.verdicts[key]
    if verdict.fault is not None:
        raise failure()
    if verdict.rejection is not None:
        problem = "\n".join(map(printable, verdict.rejection.splitlines()))
        raise RequestError(ErrorCode.POLICY_REJECTED, problem or "the site's policy rejects this job")
    if verdict.spec:
        spec = replace(verdict.spec, **{name: getattr(spec, name) for name in FIXED_FIELDS})
    return spec, tuple(printable(line) for note in verdict.notes for line in note.splitlines())
