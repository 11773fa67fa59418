"""srun beside its running step: messages, signals, --wait, and the exit code."""

import asyncio
import contextlib
import os
import signal
import time

from batchyard.model import hostlist
from batchyard.model.errors import RequestError
from batchyard.model.job import JobRef, JobState
from batchyard.model.process import EXITED_WITH_1
from batchyard.model.step import Step
from batchyard.slurm.interactive import tally
from batchyard.slurm.interactive.allocation import cancellation, inform
from batchyard.slurm.interactive.process import Stream
from batchyard.slurm.interactive.relay import NodeRelay, Relay
from batchyard.slurm.interactive.waiting import alongside, attend
from batchyard.slurm.plans import SrunPlan
from batchyard.slurm.session import Session
from batchyard.transport import streams
from batchyard.transport.requests import CancelStep, StepGrant

_ABORT = "abort"
_INTERRUPTED = b"interrupted"
_TERMINATING = "terminating"
_WRITE_FAILED = "write failed"


class StepRun:
    def __init__(self, session: Session, plan: SrunPlan, grant: StepGrant) -> None:
        self._session = session
        self._process = session.process
        self._plan = plan
        self._step = grant.step
        self._name = f"StepId={grant.step.job}.{grant.step.id}"
        self._relay = Relay(session, grant, self._present, self._written)
        self._stdout = Stream.OUTPUT_FILE if plan.stdout_file else Stream.STDOUT
        self._stderr = Stream.ERROR_FILE if plan.stderr_file else Stream.STDERR
        if plan.stderr_file and plan.stderr_file == plan.stdout_file:
            self._stderr = self._stdout
        self._first_exit = asyncio.Event()
        self._aborting = asyncio.Event()
        self._over = asyncio.Event()
        self._stopped = False
        self._interrupted = float("-inf")

    async def follow(self) -> tuple[int, int]:
        """The wait status for the job's record, and srun's exit code."""
        plan, step, relay = self._plan, self._step, self._relay
        if plan.allocation.verbose:
            for share in step.shares:
                launching = f"launching {self._name} on host {share.node}, {len(share.ranks)} tasks"
                await self._inform(f"{launching}: {tally.task_list(share.ranks).split()[1]}")
        if plan.launch.terminal:
            self._process.make_terminal_raw()
        relaying = asyncio.create_task(relay.run())
        relaying.add_done_callback(lambda _: self._over.set())
        try:
            await alongside(
                self._over.wait(),
                relay.forward_input(
                    Stream.INPUT_FILE if plan.stdin_file else Stream.STDIN, plan.launch.input_ranks
                ),
                attend(self._session, step.job, step.id),
                self._obey_signals(),
                self._abort_when_told(),
                *([self._limit_stragglers()] if plan.wait_after_first_exit else []),
            )
        except BaseException:
            relaying.cancel()
            raise
        if relaying.done():
            return await self._conclude(relaying.result())
        # The dispatcher can add nothing to a success, so its commit overlaps the start of the next command.
        self._session.leave_running(step.job, relaying)
        return 0, 0

    async def _conclude(self, step: Step) -> tuple[int, int]:
        progress = [node.progress for node in self._relay.nodes]
        silent = [node.share.node for node in self._relay.nodes if not node.progress.finished]
        status = tally.deciding_status([*(p.status for p in progress), step.status if silent else 0])
        if silent and step.state == JobState.NODE_FAIL:
            self._session.err(f"srun: error: Node failure on {hostlist.compress(silent)}\n")
        elif silent:
            self._session.err(f"srun: error: {self._name} ended before all its output had arrived\n")
        if self._stopped and not self._terminating():
            await self._say_aborted()
        if self._process.recall(_ABORT) == _INTERRUPTED:
            return status, 128 + signal.SIGINT
        if step.state == JobState.OUT_OF_MEMORY or any(p.out_of_memory for p in progress):
            return status or EXITED_WITH_1, 1
        if not status and (silent or self._process.recall(_WRITE_FAILED) is not None):
            status = EXITED_WITH_1
        return status, tally.exit_code(status)

    def _present(self, node: NodeRelay, event: tally.Numbered) -> tuple[Stream, bytes]:
        if isinstance(event, streams.Output):
            return self._stderr if event.error else self._stdout, event.data
        text = ""
        if isinstance(event, streams.Finished):
            self._stopped |= event.stopped
        else:
            self._first_exit.set()
            if event.status or event.out_of_memory:
                if self._process.recall(_ABORT) != _INTERRUPTED:
                    text = tally.exit_message(node.share.node, event)
                if self._step.spec.kill_on_bad_exit and not self._terminating():
                    self._process.write(Stream.STDERR, b"", _TERMINATING)
                    text += self._line(f"launch/slurm: _step_signal: Terminating {self._name}")
            elif self._plan.allocation.verbose:
                text = f"srun: {node.share.node}: {tally.task_list(event.ranks)}: Completed\n"
        return Stream.STDERR, self._encode(text)

    def _written(self, error: int) -> None:
        if error and self._process.recall(_WRITE_FAILED) is None:
            self._print(
                f"srun: error: Could not write the tasks' output: {os.strerror(error)}\n", _WRITE_FAILED
            )
            self._abort()
        undisturbed = not self._stopped and self._process.recall(_ABORT) is None
        if undisturbed and all(node.succeeded for node in self._relay.nodes):
            self._over.set()

    def _terminating(self) -> bool:
        return self._process.recall(_TERMINATING) is not None

    def _line(self, text: str) -> str:
        return "" if self._plan.allocation.quiet else f"srun: {text}\n"

    def _encode(self, text: str) -> bytes:
        return (text.replace("\n", "\r\n") if self._plan.launch.terminal else text).encode()

    def _print(self, text: str, key: str = "", note: bytes = b"") -> None:
        self._process.write(Stream.STDERR, self._encode(text), key, note)

    async def _inform(self, text: str) -> None:
        await inform(self._session, self._plan.allocation, text)

    async def _say_aborted(self) -> None:
        seconds = int((await self._session.cluster_spec()).timeouts.kill_wait) + 2
        if self._process.recall("aborted") is None:
            text = self._line(f"Job step aborted: Waiting up to {seconds} seconds for job step to finish.")
            self._print(text, "aborted")

    def _status(self) -> str:
        lines = tally.status_lines(self._step, (node.progress for node in self._relay.nodes))
        return "" if self._plan.allocation.quiet else lines

    def _abort(self, text: str = "", why: bytes = b"") -> None:
        self._print(text, _ABORT, why)
        self._aborting.set()

    async def _abort_when_told(self) -> None:
        if self._process.recall(_ABORT) is None:
            await self._aborting.wait()
        await self._say_aborted()
        step, call = self._step, self._session.call
        with contextlib.suppress(RequestError):  # it has just ended
            if self._plan.job is None and self._process.recall(_ABORT) == _INTERRUPTED:
                await call(cancellation(step.job))
            await call(CancelStep(JobRef(step.job), step.id, at_once=True))

    async def _limit_stragglers(self) -> None:
        if not any(node.progress.succeeded or node.progress.failed for node in self._relay.nodes):
            await self._first_exit.wait()
        seconds = self._plan.wait_after_first_exit
        await asyncio.sleep(seconds)
        if not all(node.progress.finished for node in self._relay.nodes):
            terminating = self._line(f"launch/slurm: _step_signal: Terminating {self._name}")
            self._abort(self._line(f"First task exited {seconds}s ago") + self._status() + terminating)

    async def _obey_signals(self) -> None:
        while True:
            match number := await self._process.next_signal():
                case signal.SIGINT:
                    self._interrupt()
                case signal.SIGTERM | signal.SIGHUP | signal.SIGQUIT:
                    quit_line = self._line("Quit") if number == signal.SIGQUIT else ""
                    self._abort(quit_line + self._line("forcing job termination"))
                case signal.SIGWINCH:
                    if self._plan.launch.terminal and (size := await self._process.terminal_size()):
                        self._tell_nodes(streams.Resize(0, size))
                case _:
                    self._tell_nodes(streams.SignalTasks(0, number))

    def _interrupt(self) -> None:
        again, self._interrupted = time.monotonic() - self._interrupted < 1, time.monotonic()
        aborts = again or self._plan.quit_on_interrupt
        if not (aborts or self._plan.disable_status):
            self._print(self._line("interrupt (one more within 1 sec to abort)") + self._status())
            return
        self._print(self._line(f"sending Ctrl-C to {self._name}"))
        self._tell_nodes(streams.SignalTasks(0, signal.SIGINT))
        if aborts:
            self._abort(self._line("forcing job termination"), _INTERRUPTED)

    def _tell_nodes(self, frame: streams.ToPort) -> None:
        for node in self._relay.nodes:
            node.deliver(frame)
