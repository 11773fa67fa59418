"""The PMI-1 and PMI-2 server of one step on one node. It does no I/O: each call returns what to do.

Every node keeps the whole key-value space, so a look-up never leaves the node. What its tasks have put
since the last barrier is its part of the next. A step on one node needs no exchange at all.
"""

from collections.abc import Callable
from functools import cached_property

import msgspec

from batchyard.containers.pmi.mapping import process_mapping
from batchyard.containers.pmi.wire import Fields, ProtocolError, Wire
from batchyard.model.record import Record
from batchyard.model.step import Step

MAX_KEY_BYTES = 64
MAX_VALUE_BYTES = 1024
MAX_BARRIER_BYTES = 24 << 20
"""All nodes' parts of one barrier, which travel in one message. Each task has an equal share."""
MAX_STORED_BYTES = 256 << 20
MAX_WAITS_PER_TASK = 64

_ENTRY_OVERHEAD = 128
_PART_OVERHEAD = 8
_MAPPING = b"PMI_process_mapping"
_UNSUPPORTED = "not_supported"
_RESPONSES = {
    b"init": b"response_to_init",
    b"get_maxes": b"maxes",
    b"get_appnum": b"appnum",
    b"get_my_kvsname": b"my_kvsname",
    b"get_universe_size": b"universe_size",
    b"barrier_in": b"barrier_out",
    b"finalize": b"finalize_ack",
    b"publish_name": b"publish_result",
    b"unpublish_name": b"unpublish_result",
    b"lookup_name": b"lookup_result",
}
"""PMI-1's names for its answers, where they are not the request's with `_result`."""


class Reply(Record, frozen=True):
    """Write this to the task's socket."""

    rank: int
    data: bytes


class Contribution(Record, frozen=True):
    """Send this to srun as an Exchange. Rounds count from 0."""

    round: int
    part: bytes


class Abort(Record, frozen=True):
    """End the whole step, and tell the user why. It is given at most once."""

    rank: int
    reason: str


Action = Reply | Contribution | Abort


class _Part(Record, frozen=True):
    values: dict[bytes, bytes] = {}
    missing: int | None = None
    """A rank that has exited, so that the barrier can never be passed."""


class _Refusal(Exception):
    """Answered with an error. The text has no blanks, which PMI-1 could not carry."""


class PmiServer:
    """Stop reading from a task while a Reply to it is unsent: that bounds the memory that it can take."""

    def __init__(self, step: Step, node: str) -> None:
        self._step = step
        self._name = b"%d.%d" % (step.job, step.id)
        self._size = step.task_count
        self._wires = {rank: Wire() for share in step.shares if share.node == node for rank in share.ranks}
        self._actions: list[Action] = []
        self._values: Fields = {}
        self._stored_bytes = 0
        self._fresh: Fields = {}
        self._fresh_bytes = 0
        self._node_values: Fields = {}
        self._awaited: dict[bytes, list[tuple[int, Fields]]] = {}
        self._round = 0
        self._contributed = False
        self._in_barrier: dict[int, Fields] = {}
        self._finalized: set[int] = set()
        self._missing: int | None = None
        self._aborted = False

    def environment(self, rank: int, descriptor: int) -> dict[bytes, bytes]:
        """`descriptor` is the task's end of a stream socket pair, as the task will number it."""
        return {
            b"PMI_FD": b"%d" % descriptor,
            b"PMI_JOBID": self._name,
            b"PMI_RANK": b"%d" % rank,
            b"PMI_SIZE": b"%d" % self._size,
        }

    def received(self, rank: int, data: bytes) -> list[Action]:
        """The task wrote this, in pieces of any size."""
        try:
            for request in () if self._aborted else self._wires[rank].requests(data):
                self._serve(rank, request)
        except ProtocolError as error:
            self._abort(rank, f"task {rank} broke the PMI protocol: {error}")
        return self._take_actions()

    def exchanged(self, round: int, parts: tuple[bytes, ...]) -> list[Action]:
        """srun sent Exchanged. A repeat does nothing."""
        if round == self._round and self._contributed:
            try:
                self._pass_barrier([msgspec.msgpack.decode(part, type=_Part) for part in parts])
            except msgspec.DecodeError as error:
                self._abort(min(self._wires), f"a PMI barrier's data is damaged: {error}")
        return self._take_actions()

    def exited(self, rank: int) -> list[Action]:
        """The task has exited, and all that it wrote has been given to `received`."""
        if rank not in self._finalized and self._missing is None:
            self._missing = rank
            self._advance_barrier()
        return self._take_actions()

    def _take_actions(self) -> list[Action]:
        actions, self._actions = self._actions, []
        return actions

    def _abort(self, rank: int, reason: str) -> None:
        if not self._aborted:
            self._aborted = True
            self._actions.append(Abort(rank, reason))

    def _serve(self, rank: int, request: Fields) -> None:
        command = _field(request, b"cmd")
        try:
            if command not in _HANDLERS:
                raise _Refusal(_UNSUPPORTED)
            answer = _HANDLERS[command](self, rank, request)
        except _Refusal as refusal:
            answer = {
                b"rc": b"-1",
                b"msg" if self._wires[rank].version == 1 else b"errmsg": refusal.args[0].encode(),
            }
        if answer is not None:
            self._reply(rank, request, answer)

    def _reply(self, rank: int, request: Fields, answer: Fields) -> None:
        wire, command = self._wires[rank], request[b"cmd"]
        name = command + b"-response" if wire.version == 2 else _RESPONSES.get(command, command + b"_result")
        thread = {b"thrid": request[b"thrid"]} if b"thrid" in request else {}
        self._actions.append(Reply(rank, wire.encode({b"cmd": name, **thread, b"rc": b"0", **answer})))

    def _init(self, rank: int, request: Fields) -> None:
        version = 2 if request.get(b"pmi_version") == b"2" else 1
        subversion = b"0" if version == 2 else b"1"
        self._reply(rank, request, {b"pmi_version": b"%d" % version, b"pmi_subversion": subversion})
        self._wires[rank].version = version

    def _full_init(self, rank: int, request: Fields) -> Fields:
        return {
            b"pmi-version": b"2",
            b"pmi-subversion": b"0",
            b"rank": b"%d" % rank,
            b"size": b"%d" % self._size,
            b"appnum": b"-1",
            b"debugged": b"FALSE",
            b"pmiverbose": b"FALSE",
        }

    def _finalize(self, rank: int, request: Fields) -> Fields:
        self._finalized.add(rank)
        return {}

    def _task_aborts(self, rank: int, request: Fields) -> None:
        code = request.get(b"exitcode", b"")[:12].decode(errors="replace")
        self._abort(rank, f"task {rank} called MPI_Abort" + (f" with code {code}" if code else ""))

    def _store(self, values: Fields, key: bytes, value: bytes) -> None:
        size = len(value) + (-len(values[key]) if key in values else len(key) + _ENTRY_OVERHEAD)
        if self._stored_bytes + size > MAX_STORED_BYTES:
            raise _Refusal("key_value_space_is_full")
        self._stored_bytes += size
        values[key] = value

    def _put(self, rank: int, request: Fields) -> Fields:
        key, value = _entry(request)
        size = self._fresh_bytes + len(key) + len(value) + _PART_OVERHEAD
        if size > MAX_BARRIER_BYTES * len(self._wires) // self._size:
            raise _Refusal("too_much_data_for_one_barrier")
        self._store(self._values, key, value)
        self._fresh[key] = value
        self._fresh_bytes = size
        return {}

    @cached_property
    def _mapping(self) -> bytes | None:
        return process_mapping([share.ranks for share in self._step.shares], MAX_VALUE_BYTES - 1)

    def _look_up(self, request: Fields) -> bytes | None:
        key = _field(request, b"key")
        return self._mapping if key == _MAPPING else self._values.get(key)

    def _get(self, rank: int, request: Fields) -> Fields:
        value = self._look_up(request)
        if value is None:
            raise _Refusal("key_not_found")
        return {b"value": value}

    def _get_job_attribute(self, rank: int, request: Fields) -> Fields:
        key = _field(request, b"key")
        return _found({_MAPPING: self._mapping, b"universeSize": b"%d" % self._size}.get(key))

    def _put_node_attribute(self, rank: int, request: Fields) -> Fields:
        key, value = _entry(request)
        self._store(self._node_values, key, value)
        for waiter, question in self._awaited.pop(key, ()):
            self._reply(waiter, question, _found(value))
        return {}

    def _get_node_attribute(self, rank: int, request: Fields) -> Fields | None:
        key = _field(request, b"key")
        if key in self._node_values or request.get(b"wait", b"").upper() != b"TRUE":
            return _found(self._node_values.get(key))
        if sum(map(len, self._awaited.values())) >= MAX_WAITS_PER_TASK * len(self._wires):
            raise _Refusal("too_many_waiting_requests")
        self._awaited.setdefault(key, []).append((rank, request))
        return None

    def _enter_barrier(self, rank: int, request: Fields) -> None:
        if rank in self._in_barrier:
            raise _Refusal("already_in_a_barrier")
        self._in_barrier[rank] = request
        self._advance_barrier()

    def _advance_barrier(self) -> None:
        if self._missing is not None and self._in_barrier:
            self._abandon_barrier(self._missing)
        elif not self._contributed and (
            self._missing is not None or len(self._in_barrier) == len(self._wires)
        ):
            part = _Part(self._fresh, self._missing)
            self._fresh, self._fresh_bytes = {}, 0
            self._contributed = True
            if len(self._step.shares) > 1:
                self._actions.append(Contribution(self._round, msgspec.msgpack.encode(part)))
            elif self._missing is None:
                self._pass_barrier([])

    def _abandon_barrier(self, missing: int) -> None:
        self._abort(missing, f"task {missing} exited while other tasks wait for it in a PMI barrier")

    def _pass_barrier(self, parts: list[_Part]) -> None:
        for part in parts:
            if part.missing is not None:
                if self._in_barrier:
                    self._abandon_barrier(part.missing)
                return
        try:
            for part in parts:
                for key, value in part.values.items():
                    self._store(self._values, key, value)
        except _Refusal:
            self._abort(min(self._wires), f"the tasks put more than {MAX_STORED_BYTES} bytes of PMI data")
            return
        self._round += 1
        self._contributed = False
        waiting, self._in_barrier = self._in_barrier, {}
        for rank, request in waiting.items():
            self._reply(rank, request, {})


def _field(request: Fields, name: bytes) -> bytes:
    if name not in request:
        raise ProtocolError(f"a request lacks `{name.decode()}`")
    return request[name]


def _entry(request: Fields) -> tuple[bytes, bytes]:
    key, value = _field(request, b"key"), _field(request, b"value")
    if len(key) > MAX_KEY_BYTES or len(value) > MAX_VALUE_BYTES:
        raise _Refusal("key_or_value_too_long")
    return key, value


def _found(value: bytes | None) -> Fields:
    return {b"found": b"FALSE"} if value is None else {b"found": b"TRUE", b"value": value}


_HANDLERS: dict[bytes, Callable[[PmiServer, int, Fields], Fields | None]] = {
    b"init": PmiServer._init,
    b"finalize": PmiServer._finalize,
    b"abort": PmiServer._task_aborts,
    # PMI-1
    b"get_maxes": lambda server, rank, request: {
        b"kvsname_max": b"256",
        b"keylen_max": b"%d" % MAX_KEY_BYTES,
        b"vallen_max": b"%d" % MAX_VALUE_BYTES,
    },
    b"get_appnum": lambda server, rank, request: {b"appnum": b"-1"},
    b"get_my_kvsname": lambda server, rank, request: {b"kvsname": server._name},
    b"get_universe_size": lambda server, rank, request: {b"size": b"%d" % server._size},
    b"put": PmiServer._put,
    b"get": PmiServer._get,
    b"barrier_in": PmiServer._enter_barrier,
    # PMI-2
    b"fullinit": PmiServer._full_init,
    b"job-getid": lambda server, rank, request: {b"jobid": server._name},
    b"kvs-put": PmiServer._put,
    b"kvs-get": lambda server, rank, request: _found(server._look_up(request)),
    b"kvs-fence": PmiServer._enter_barrier,
    b"info-getjobattr": PmiServer._get_job_attribute,
    b"info-putnodeattr": PmiServer._put_node_attribute,
    b"info-getnodeattr": PmiServer._get_node_attribute,
}
