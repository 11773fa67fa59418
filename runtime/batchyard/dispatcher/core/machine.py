"""The core's front: `handle` takes events, and `flush` gives what to commit and then to do."""

import time
from collections.abc import Callable
from enum import Enum, auto
from typing import Any

import msgspec

from batchyard.dispatcher.core import (
    access,
    accounts,
    admission,
    audit,
    deadlines,
    diagnosis,
    events,
    explanations,
    health,
    images,
    job_requests,
    lifecycle,
    limits,
    liveness,
    network,
    node_messages,
    nodes,
    partition_states,
    power,
    priority,
    priority_requests,
    queries,
    recovery,
    reservation_requests,
    scheduling,
    selection,
    step_requests,
    suspension_requests,
    updates,
)
from batchyard.dispatcher.core.events import Asked, Event, Instruction, Refer, Reply, Wait
from batchyard.dispatcher.core.receipts import Receipts
from batchyard.dispatcher.core.state import State
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.job import JobRef
from batchyard.model.limits import MAX_ARRAY_SIZE
from batchyard.store.records import Changes, Snapshot
from batchyard.transport import requests
from batchyard.transport.requests import AnyRequest, Failure

_encode = msgspec.msgpack.Encoder().encode
_FINISHED = object()


class _Kind(Enum):
    PUBLIC = auto()
    PRIVATE = auto()
    """Stores nothing, but depends on who asks."""
    REPEATABLE = auto()
    """May change things, and is harmless to repeat."""
    ONCE = auto()


_HANDLERS: dict[type[AnyRequest], tuple[Callable[[State, Asked, Any], object], _Kind]] = {
    requests.GetJobs: (queries.get_jobs, _Kind.PUBLIC),
    requests.GetHistory: (queries.get_history, _Kind.PUBLIC),
    requests.GetCluster: (queries.get_cluster, _Kind.PUBLIC),
    requests.GetTopology: (network.get_topology, _Kind.PUBLIC),
    requests.WaitReady: (queries.wait_ready, _Kind.PUBLIC),
    requests.WaitEnded: (queries.wait_ended, _Kind.PUBLIC),
    requests.Explain: (explanations.explain, _Kind.PUBLIC),
    requests.GetDiagnosis: (diagnosis.get, _Kind.PUBLIC),
    requests.ResetDiagnosis: (diagnosis.reset, _Kind.REPEATABLE),
    requests.Watch: (queries.watch, _Kind.PUBLIC),
    requests.GetStatements: (accounts.get_statements, _Kind.PUBLIC),
    requests.GetAudit: (audit.get_audit, _Kind.PRIVATE),
    requests.GetScript: (queries.get_script, _Kind.PRIVATE),
    requests.GetStep: (step_requests.get, _Kind.PRIVATE),
    requests.Attend: (step_requests.attend, _Kind.PRIVATE),
    requests.Signal: (job_requests.send_signal, _Kind.REPEATABLE),
    requests.Relinquish: (job_requests.relinquish, _Kind.REPEATABLE),
    requests.Quiesce: (job_requests.quiesce, _Kind.REPEATABLE),
    requests.Evacuate: (nodes.evacuate, _Kind.REPEATABLE),
    requests.Reconfigure: (nodes.reconfigure, _Kind.REPEATABLE),
    requests.RunRollup: (accounts.run_rollup, _Kind.REPEATABLE),
    requests.GetShares: (priority_requests.get_shares, _Kind.PUBLIC),
    requests.GetPriorities: (priority_requests.get_priorities, _Kind.PUBLIC),
    requests.Top: (priority_requests.top, _Kind.ONCE),
    requests.LoadAccounts: (accounts.load, _Kind.ONCE),
    requests.ChangeAccounts: (accounts.change, _Kind.ONCE),
    requests.Submit: (admission.submit, _Kind.ONCE),
    requests.Cancel: (job_requests.cancel, _Kind.ONCE),
    requests.Hold: (job_requests.hold, _Kind.ONCE),
    requests.Release: (job_requests.release, _Kind.ONCE),
    requests.Requeue: (job_requests.requeue, _Kind.ONCE),
    requests.Suspend: (suspension_requests.suspend, _Kind.ONCE),
    requests.Resume: (suspension_requests.resume, _Kind.ONCE),
    requests.SetPartition: (partition_states.set_state, _Kind.ONCE),
    requests.Reserve: (reservation_requests.reserve, _Kind.ONCE),
    requests.DeleteReservation: (reservation_requests.delete, _Kind.ONCE),
    requests.Update: (updates.update, _Kind.ONCE),
    requests.CreateStep: (step_requests.create, _Kind.ONCE),
    requests.CancelStep: (step_requests.cancel, _Kind.ONCE),
    requests.SetNodes: (health.set_nodes, _Kind.ONCE),
}


def _refs(request: Any) -> tuple[JobRef, ...]:
    named = request.filter.refs if hasattr(request, "filter") else getattr(request, "jobs", ())
    return (request.job,) if isinstance(getattr(request, "job", None), JobRef) else named


class Core:
    def __init__(self, state: State, snapshot: Snapshot) -> None:
        self.state = state
        self._receipts = Receipts(snapshot.receipts)
        self._parked: dict[int, dict[Asked, None]] = {}
        self._parked_under: dict[Asked, int] = {}
        recovery.restore(state, snapshot)
        self._auditor = audit.Auditor(state, self._receipts, snapshot.audited_settings)
        liveness.appoint_witnesses(state)

    def handle(self, event: Event, now: float) -> None:
        state = self.state
        state.now = now
        match event:
            case Asked():
                self._answer(event)
            case events.Withdrawn():
                self._unpark(event.call)
            case events.NodeSaid():
                node_messages.on_message(state, event)
            case events.NodeSilent():
                liveness.on_silent(state, event)
            case events.SwitchSettled() if event.job in state.leaving_switch:
                lifecycle.leave_switch(state, state.jobs[event.job])
            case events.SwitchSettled() if event.job in state.unready:
                lifecycle.ready(state, state.jobs[event.job], None)
            case events.Idle() if state.background and not state.store_problem:
                scheduling.advance(state)
                name = next(iter(state.background))
                work = state.background.pop(name)
                if next(work, _FINISHED) is not _FINISHED:
                    state.background[name] = work
            case events.Tick() if not state.store_problem:
                state.uptime += event.elapsed
                # Dependents must see a job's end before it can be forgotten.
                scheduling.advance(state)
                scheduling.tick(state)
                deadlines.tick(state)
                limits.tick(state)
                priority.tick(state)
                liveness.tick(state)
                images.tick(state)
                power.suspend_idle(state)
                self._receipts.expire(state.uptime, state.changes)
                self._auditor.expire()
                if state.witnesses_outdated:
                    liveness.appoint_witnesses(state)

    def flush(self, now: float) -> tuple[Changes, list[Instruction]]:
        """The instructions may be carried out only once the changes are durable.

        While the store has a problem there are no changes: what the start made is kept for later.
        """
        state = self.state
        state.now = now
        while not state.store_problem and (state.woken or state.to_review or state.may_schedule):
            scheduling.advance(state)
            woken, state.woken = state.woken, set()
            for key in sorted(woken.intersection(self._parked)):
                for call in list(self._parked[key]):
                    self._unpark(call)
                    self._answer(call)
        if state.to_switch and not state.store_problem:
            power.run_programs(state)
        instructions, state.outbox = state.outbox, []
        changes = Changes()
        if not state.store_problem:
            if state.changes.node_events:
                self._auditor.note_nodes()
            changes, state.changes = state.changes, changes
            changes.switch_state = state.switch.save()
            changes.consumption = state.ledger.unsaved()
        changes.next_job_id = state.next_job_id
        return changes, instructions

    def _unpark(self, call: Asked) -> None:
        key = self._parked_under.pop(call, None)
        if key is not None:
            del self._parked[key][call]
            if not self._parked[key]:
                del self._parked[key]

    def _answer(self, call: Asked) -> None:
        state, began = self.state, time.perf_counter()
        try:
            reply = self._reply_to(call)
        except RequestError as error:
            state.outbox.append(Reply(call, Failure(error.code, error.detail)))
        except Wait as wait:
            self._parked_under[call] = wait.key
            self._parked.setdefault(wait.key, {})[call] = None
        except Refer as referral:
            state.outbox.append(referral.instruction)
        else:
            state.outbox.append(Reply(call, reply))
        user = call.caller.user, call.caller.uid
        state.cycles.answered(type(call.request).__name__, user, time.perf_counter() - began)

    def _reply_to(self, call: Asked) -> bytes:
        state, request = self.state, call.request
        handler, kind = _HANDLERS[type(request)]
        if kind is not _Kind.PUBLIC:
            access.check_speaker(state, call)
        if kind is _Kind.ONCE and (earlier := self._receipts.find(call)) is not None:
            return earlier
        if state.store_problem and kind in (_Kind.ONCE, _Kind.REPEATABLE):
            problem = f"nothing was done, since the cluster's store cannot be written: {state.store_problem}"
            raise RequestError(ErrorCode.STORE_FAILED, problem)
        selection.check_refs(_refs(request), MAX_ARRAY_SIZE)
        if kind is _Kind.PUBLIC or kind is _Kind.PRIVATE:
            return _encode(handler(state, call, request))
        reply = _encode(self._auditor.run(handler, call, once=kind is _Kind.ONCE))
        if kind is _Kind.ONCE:
            self._receipts.add(call, reply, state.uptime, state.changes)
        return reply
