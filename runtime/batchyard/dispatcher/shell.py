"""The core's I/O: commit, then act.

Events keep reaching the core while a commit is under way, so each commit carries all that gathered during
the last. When one fails, memory is ahead of the store; the core is then built anew from the store, which is
also how it starts, and answers only questions until the store takes writes again.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import msgspec
import sqlalchemy as sa

from batchyard.dispatcher.accounting import Accounting
from batchyard.dispatcher.core import events
from batchyard.dispatcher.core.events import Asked, Event, Instruction
from batchyard.dispatcher.core.machine import Core
from batchyard.dispatcher.core.state import State
from batchyard.dispatcher.fanout import FanOut, Operation
from batchyard.dispatcher.garbage import Collector
from batchyard.dispatcher.measures import measure
from batchyard.dispatcher.peers import Peers
from batchyard.dispatcher.policy_runner import PolicyRunner
from batchyard.dispatcher.programs import Programs
from batchyard.model.errors import ErrorCode, RequestError
from batchyard.model.manifest import BatchCluster
from batchyard.model.node import Address
from batchyard.plugins.sched.loading import load_scheduler
from batchyard.plugins.switch.facade import DispatcherSwitch
from batchyard.store import reader
from batchyard.store.database import StoreError
from batchyard.store.term import RENEW_SECONDS
from batchyard.store.usage.book import imported_runs
from batchyard.store.usage.database import Databases
from batchyard.store.writer import Writer
from batchyard.transport.monitor import Measure
from batchyard.transport.orders import Welcome
from batchyard.transport.requests import Failure, GetHistory, Jobs
from batchyard.transport.tls import Peer, Role

log = logging.getLogger(__name__)
_TICK_SECONDS = 0.2
_RETRY_SECONDS = 1.0
_SLICE_SECONDS, _PAUSE_SECONDS = 0.004, 0.001
"""Of background work, and between such slices."""
_STALLED_SECONDS = 60.0


class CoreFault(Exception):
    """The core raised, so its state cannot be trusted."""


class Shell:
    def __init__(
        self,
        engine: sa.Engine,
        epoch: int,
        manifest: BatchCluster,
        read_manifest: Callable[[bytes | None], BatchCluster],
        owner: int,
    ) -> None:
        self._engine = engine
        self._usage = Databases(engine)
        self._accounting = Accounting(engine, self._usage)
        self._epoch = epoch
        self._manifest = manifest
        self._read_manifest = read_manifest
        self._owner = owner
        self._loop = asyncio.get_running_loop()
        self._writer = Writer(engine, epoch)
        self._writing = ThreadPoolExecutor(1)
        self._reading = ThreadPoolExecutor(2)
        self._fanout = FanOut(manifest.spec.timeouts.silence, time.monotonic)
        self._programs = Programs()
        self._policy = PolicyRunner()
        self._progressed = time.monotonic()
        self._core: Core | None = None
        self._work = asyncio.Event()
        self._idle = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self.peers = Peers(self._fanout, self._post)

    async def run(self, address: Address, serving: Callable[[], None]) -> None:
        """Ends only by Deposed, or by being cancelled."""
        self._spawn(self._tick())
        self._spawn(self._work_in_background())
        try:
            core = await self._load(address, "")
            serving()
            while True:
                try:
                    await self._serve(core)
                except StoreError as error:
                    log.error("the store cannot be written: %s", error)
                    core = await self._load(address, str(error))
                except CoreFault:
                    core = await self._load(address, "")
        finally:
            self._core = None
            self._fanout.shut_down()
            self._programs.stop()
            self._policy.stop()
            for task in self._tasks:
                task.cancel()
            self._writing.shutdown()
            self._writer.close()

    def alive(self) -> bool:
        """A store that fails is no reason to restart; a pass that never ends is."""
        return time.monotonic() - self._progressed < _STALLED_SECONDS

    def measures(self) -> Iterable[Measure]:
        return measure(self._core.state) if self._core else ()

    def is_member(self, peer: Peer) -> bool:
        return peer.role is not Role.NODE or bool(self._core and peer.name in self._core.state.nodes)

    async def _load(self, address: Address, problem: str) -> Core:
        self._core = None
        self.peers.drop_nodes()
        while True:
            try:
                snapshot = await self._loop.run_in_executor(
                    self._writing, reader.load, self._engine, self._epoch
                )
                break
            except StoreError as error:
                log.error("the store cannot be read: %s", error)
                self._progressed = time.monotonic()
                await asyncio.sleep(_RETRY_SECONDS)
        spec = self._manifest.spec
        scheduler = load_scheduler(spec.scheduler)
        switch = DispatcherSwitch(spec.switch, snapshot.switch_state, self._switch_settled)
        state = State(snapshot, self._manifest, scheduler, switch, address, self._owner, time.time())
        core = self._core = Core(state, snapshot)
        state.store_problem = problem
        for call in list(self.peers.calls):
            self._post(call)
        return core

    def _switch_settled(self, job: int) -> None:
        self._loop.call_soon_threadsafe(self._post, events.SwitchSettled(job))

    def _post(self, event: Event) -> None:
        """While there is no core, calls wait in `peers` and the rest is made up for by registering."""
        if self._core:
            self._work.set()
            try:
                self._core.handle(event, time.time())
            except Exception:
                log.exception("a fault in the dispatcher; reloading its state from the store")
                self._core = None
                if isinstance(event, Asked):
                    failure = Failure(ErrorCode.INVALID_REQUEST, "the dispatcher failed on this; see its log")
                    self.peers.answer(event, failure)

    async def _serve(self, core: Core) -> None:
        state, renewed = core.state, 0.0
        while True:
            if not (state.store_problem or self.peers.nodes_welcome):
                self.peers.welcome_nodes()
            self._progressed = time.monotonic()
            await self._work.wait()
            self._work.clear()
            if self._core is not core:
                raise CoreFault
            changes, instructions = core.flush(time.time())
            if state.background:
                self._idle.set()
            manifest, prepared, began = state.manifest, self._writer.prepare(changes), time.monotonic()
            overdue = began - renewed >= RENEW_SECONDS
            if not state.store_problem and (prepared or overdue):
                await self._loop.run_in_executor(
                    self._writing, self._writer.commit, prepared, changes.next_job_id
                )
                renewed = began
            self._manifest, self._fanout.timeout = manifest, manifest.spec.timeouts.silence
            if self._policy.use(manifest.spec.submit_policy):
                self._spawn(self._policy.warm_up())
            self._carry_out(instructions)
            if state.store_problem and overdue:
                renewed = began
                await self._probe(state)

    async def _probe(self, state: State) -> None:
        try:
            probe = self._writer.probe()
            await self._loop.run_in_executor(self._writing, self._writer.commit, probe, state.next_job_id)
        except StoreError:
            return
        log.info("the store takes writes again")
        state.store_problem = ""

    def _carry_out(self, instructions: list[Instruction]) -> None:
        deliveries: dict[Asked, list[Operation]] = {}
        welcomed = []
        for instruction in instructions:
            match instruction:
                case events.Send(nodes, order, call):
                    operation = self._fanout.send(nodes, order)
                    if call:
                        deliveries.setdefault(call, []).append(operation)
                case events.Reply(call, reply) if call in deliveries:
                    self._spawn(self._reply_after(deliveries[call], call, reply))
                case events.Reply(call, reply):
                    self.peers.answer(call, reply)
                case events.Respond():
                    self.peers.respond(instruction)
                    if isinstance(instruction.message, Welcome):
                        welcomed.append(instruction.to.node)
                case events.RunProgram():
                    self._programs.run(instruction)
                case events.ReplyFromAccounting():
                    self._spawn(self._account(instruction))
                case _:
                    self._spawn(self._look_up(instruction))
        for node in welcomed:
            self._fanout.retry(node)
        self._fanout.pump()

    async def _reply_after(self, operations: list[Operation], call: Asked, reply: bytes | Failure) -> None:
        for operation in operations:
            await self._fanout.settled(operation)
        self.peers.answer(call, reply)

    async def _account(self, instruction: events.ReplyFromAccounting) -> None:
        self.peers.answer(instruction.call, await self._accounting.answer(instruction.request))

    async def _look_up(
        self, instruction: events.ReplyFromStore | events.Recall | events.ReadManifest | events.Consult
    ) -> None:
        call, core = instruction.call, self._core
        try:
            if isinstance(instruction, events.ReadManifest):
                manifest = await self._loop.run_in_executor(
                    self._reading, self._read_manifest, instruction.given
                )
                await self._policy.try_out(manifest.spec.submit_policy)
                call.manifest = manifest
            elif isinstance(instruction, events.Consult):
                call.verdicts |= await self._policy.judge(instruction.questions)
            else:
                found = await self._loop.run_in_executor(self._reading, self._history, instruction.query)
                if isinstance(instruction, events.ReplyFromStore):
                    self.peers.answer(call, found)
                else:
                    call.recalled[instruction.query] = msgspec.msgpack.decode(found, type=Jobs)
        except RequestError as error:
            self.peers.answer(call, Failure(error.code, error.detail))
        except (StoreError, OverflowError) as error:
            self.peers.answer(call, Failure(ErrorCode.STORE_FAILED, f"the store cannot be read: {error}"))
        if call in self.peers.calls and self._core is core:
            self._post(call)

    def _history(self, query: GetHistory) -> bytes:
        """An encoded `Jobs`, made without decoding the records."""
        period = (query.filter, query.since, query.until)
        reply: dict[str, object] = {
            "jobs": [],
            "imported": imported_runs(self._usage, query.imported, *period),
        }
        if query.own:
            found = reader.encoded_history(
                self._engine, *period, duplicates=query.duplicates, with_steps=query.steps
            )
            reply["jobs"], reply["steps"] = ([*map(msgspec.Raw, records)] for records in found)
        return msgspec.msgpack.encode(reply)

    async def _work_in_background(self) -> None:
        while True:
            await self._idle.wait()
            until = time.monotonic() + _SLICE_SECONDS
            while self._has_background_work() and time.monotonic() < until:
                self._post(events.Idle())
            if not self._has_background_work():
                self._idle.clear()
            await asyncio.sleep(_PAUSE_SECONDS)

    def _has_background_work(self) -> bool:
        return bool(self._core and self._core.state.background and not self._core.state.store_problem)

    async def _tick(self) -> None:
        before = time.monotonic()
        collector = Collector(before)
        while True:
            collector.follow_links(len(self.peers.nodes))
            if self._core:
                collector.tick(before, len(self._core.state.jobs) + len(self._core.state.nodes))
            self._post(events.Tick(min(time.monotonic() - before, 2 * _TICK_SECONDS)))
            before = time.monotonic()
            await asyncio.sleep(_TICK_SECONDS)
            if time.monotonic() - before < 3 * _TICK_SECONDS:  # after a stall, first read what has come
                self._fanout.watch()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
