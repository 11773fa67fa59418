"""Makes the audit trail's entries, which are committed with the changes that they describe.

Every request that may change something is recorded unless it is listed here, and so is every change of a
node's availability that no request caused.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace as copy_call
from typing import Any

import msgspec
from msgspec.structs import replace

from batchyard.dispatcher.core import audit_text, nodes, selection
from batchyard.dispatcher.core.access import is_administrator
from batchyard.dispatcher.core.events import Asked, Refer, ReplyFromAccounting, Wait
from batchyard.dispatcher.core.receipts import Receipts
from batchyard.dispatcher.core.state import State
from batchyard.model import hostlist, indexes
from batchyard.model.audit import SYSTEM, Entry, Value
from batchyard.model.job import Job, JobRef, JobSpec
from batchyard.model.limits import MAX_ARRAY_SIZE
from batchyard.transport import requests

_ROUTINE: frozenset[type] = frozenset({requests.Submit, requests.CreateStep, requests.Relinquish})
"""The history of jobs and steps has these."""
_STOPPING = (requests.SetNodes, requests.Evacuate, requests.Quiesce)
"""They end jobs without naming them."""
_KINDS = {"change-accounts": "accounts", "quiesce": "shutdown", "run-rollup": "rollup", "up": "resume"}
_FIRST_EXPIRY_SECONDS, _EXPIRY_SECONDS = 600, 3600

_Touched = Iterable[tuple[Job, JobSpec]]
"""Each job, with its spec as it was before."""


def get_audit(state: State, call: Asked, request: requests.GetAudit) -> object:
    selection.check_refs(request.query.jobs, MAX_ARRAY_SIZE)
    if not is_administrator(state, call):
        request = requests.GetAudit(replace(request.query, owner=call.caller.uid))
    raise Refer(ReplyFromAccounting(call, request))


def note(state: State, kind: str, jobs: Iterable[Job], **details: Value) -> None:
    """For what the dispatcher does to jobs of its own accord."""
    entry = Entry(int(state.now), kind, details=details)
    state.changes.audit += _by_owner(entry, ((job, job.spec) for job in jobs))


class Auditor:
    def __init__(self, state: State, receipts: Receipts, stored_settings: bytes | None) -> None:
        self._state, self._receipts = state, receipts
        self._next_expiry = _FIRST_EXPIRY_SECONDS
        self._nodes = {name: _standing(state, name) for name in state.nodes}
        self._events, self._events_seen = state.changes.node_events, len(state.changes.node_events)
        self._settings = msgspec.msgpack.decode(stored_settings) if stored_settings else {}
        if (changes := self._changed_settings()) and stored_settings:
            entry = Entry(int(state.now), "reconfigure", details={"at": "start"}, changes=changes)
            state.changes.audit.append(entry)

    def run(self, handler: Callable[[State, Asked, Any], object], call: Asked, *, once: bool) -> object:
        state, request = self._state, call.request
        if _is_routine(request) or (state.quiescing and isinstance(request, requests.Quiesce)):
            return handler(state, call, request)
        self.note_nodes()
        manifest, earlier, saved = state.manifest, state.changes.jobs, dict[int, Job]()
        state.changes.jobs = saved
        try:
            reply = handler(state, call, request)
        except Wait:
            if saved or isinstance(request, _STOPPING):
                self._record(call, saved, once=False)
            raise
        except Refer as referral:
            if isinstance(referral.instruction, ReplyFromAccounting):
                self._record(call, saved, once=False)
            raise
        finally:
            earlier.update(saved)
            state.changes.jobs = earlier
        changes = {} if state.manifest is manifest else self._changed_settings()
        if not isinstance(reply, requests.Outcome) or reply.affected:
            self._record(call, saved, changes, once=once)
        return reply

    def note_nodes(self) -> None:
        """Those that a health check, a failed hook or a silence has changed."""
        alike: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)
        for name, standing in self._changed_nodes().items():
            alike[standing].append(name)
        for (kind, reason, user), names in alike.items():
            entry = Entry(int(self._state.now), _KINDS.get(kind, kind), user, nodes=hostlist.compress(names))
            self._state.changes.audit.append(replace(entry, details={"reason": reason} if reason else {}))

    def expire(self) -> None:
        state = self._state
        if state.uptime >= self._next_expiry:
            self._next_expiry = int(state.uptime) + _EXPIRY_SECONDS
            if days := state.manifest.spec.audit.keep_days:
                state.changes.expired_audit = int(state.now) - days * 86400

    def _changed_nodes(self) -> dict[str, tuple[str, str, str]]:
        """Since this was last called."""
        events = self._state.changes.node_events
        fresh = events[self._events_seen if events is self._events else 0 :]
        self._events, self._events_seen = events, len(events)
        changed: dict[str, tuple[str, str, str]] = {}
        for event in (each for each in fresh if each.node):
            node, before = self._state.nodes.get(event.node), self._nodes.pop(event.node, ("", "", ""))
            tag = node.drain_tag if node else ""
            if node:
                self._nodes[event.node] = (event.state, event.reason, tag)
            first_joined = (*before[:2], event.state) == ("down", "", "up")
            if before[:2] != (event.state, event.reason) and not first_joined:
                # A program's drain begins and ends under its tag.
                program = before[2] if event.state == "up" else tag
                by_program = program and "down" not in (before[0], event.state)
                changed[event.node] = (event.state, event.reason, program if by_program else SYSTEM)
        return changed

    def _changed_settings(self) -> dict[str, tuple[Value, Value]]:
        state, old = self._state, self._settings
        self._settings = audit_text.settings(state.manifest.spec, state.secret)
        if changes := audit_text.differences(old, self._settings):
            state.changes.audited_settings = msgspec.msgpack.encode(self._settings)
        return changes

    def _record(
        self,
        call: Asked,
        saved: dict[int, Job],
        changes: dict[str, tuple[Value, Value]] | None = None,
        *,
        once: bool,
    ) -> None:
        state, request, caller = self._state, call.request, call.caller
        changed_nodes, touched = self._changed_nodes(), call.touched
        # Programs repeat these until they see the effect.
        repeated = isinstance(request, requests.Evacuate) or (
            isinstance(request, requests.SetNodes) and request.tag
        )
        if repeated and not (changed_nodes or saved):
            return
        if isinstance(request, _STOPPING) or (hasattr(request, "filter") and not touched):
            touched = [(job, job.spec) for job in saved.values()]
        elif isinstance(ref := getattr(request, "job", None), JobRef | int) and not touched:
            named = selection.resolve(state, JobRef(ref) if isinstance(ref, int) else ref)
            touched = [(job, job.spec) for job, _ in named[:1]]
        names: Iterable[str] = [request.node] if isinstance(request, requests.Evacuate) else changed_nodes
        details = audit_text.fields(request, "type", "filter", "job", "node")
        if isinstance(request, requests.SetNodes):
            del details["nodes"], details["state"]
            names = names if request.tag else dict.fromkeys(request.nodes)
        entry = Entry(0, _kind(request), caller.user, caller.uid, call.peer.name, details=details)
        entry = replace(entry, nodes=hostlist.compress(names), changes=changes or {})
        entries = _by_owner(entry, touched) or [entry]
        if once or self._is_first(call, entries):
            state.changes.audit += (replace(each, time=int(state.now)) for each in entries)

    def _is_first(self, call: Asked, entries: list[Entry]) -> bool:
        """Tells a retry. The caller chooses a request's id, so what it did must be the same too."""
        digest = hashlib.sha256(msgspec.msgpack.encode([call.request_id, entries])).hexdigest()
        marker = copy_call(call, request_id=f"audited {digest}")
        if self._receipts.find(marker) is not None:
            return False
        self._receipts.add(marker, b"", self._state.uptime, self._state.changes)
        return True


def _standing(state: State, name: str) -> tuple[str, str, str]:
    event = nodes.event(state, state.nodes[name])
    return event.state, event.reason, state.nodes[name].drain_tag


def _is_routine(request: object) -> bool:
    return type(request) in _ROUTINE or any(getattr(request, name, 0) for name in ("test_only", "abandoned"))


def _kind(request: object) -> str:
    if isinstance(request, requests.SetNodes):
        return request.state or "reason"
    name = re.sub(r"\B([A-Z])", r"-\1", type(request).__name__).lower()
    return _KINDS.get(name, name)


def _by_owner(entry: Entry, touched: _Touched) -> list[Entry]:
    owned: defaultdict[int, list[tuple[Job, JobSpec]]] = defaultdict(list)
    for pair in touched:
        owned[pair[0].owner.uid].append(pair)
    return [_about(replace(entry, owner=owner), pairs) for owner, pairs in owned.items()]


def _about(entry: Entry, touched: list[tuple[Job, JobSpec]]) -> Entry:
    """What an update replaced is shown where it was the same for all the jobs."""
    arrays: defaultdict[int, list[indexes.Indexes]] = defaultdict(list)
    for job, _ in touched:
        if job.array_tasks:
            arrays[job.family].append(job.array_tasks)
    tasks = {
        id: parts[0] if len(parts) == 1 else indexes.collect(n for p in parts for n in indexes.members(p))
        for id, parts in arrays.items()
    }
    ids = indexes.collect(job.id for job, _ in touched if not job.array_tasks)
    first, before = touched[0]
    if first.spec is not before and all((job.spec, spec) == (first.spec, before) for job, spec in touched):
        changes = audit_text.differences(*(audit_text.fields(spec, "hold") for spec in (before, first.spec)))
        repeated = {f"change.{name.removeprefix('resources.')}" for name in changes}
        details = {name: value for name, value in entry.details.items() if name not in repeated}
        entry = replace(entry, details=details, changes=changes)
    return replace(entry, jobs=ids, tasks=tasks)
