"""One step on one node, from its claim to its end."""

import os
import signal
import time
from functools import partial
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from batchyard.containers.protocol import Deliver, Ended, Launch, Pause, Renewed, Stop, ToShepherd
from batchyard.containers.shepherd import notices
from batchyard.containers.shepherd.bare import LaunchError, error_line
from batchyard.containers.shepherd.children import Exit
from batchyard.containers.shepherd.flock import Flock
from batchyard.containers.shepherd.meter import Meter
from batchyard.containers.shepherd.output import be_scribe
from batchyard.containers.shepherd.plan import Plan
from batchyard.containers.shepherd.run import Host, Run
from batchyard.containers.shepherd.starter import SHORT_SECONDS
from batchyard.containers.shepherd.tail import read_tail
from batchyard.containers.shepherd.task import Task, append_notice, become_task
from batchyard.containers.shepherd.wiring import Wiring
from batchyard.containers.toolkit import log_line, toolkit
from batchyard.model.limits import MAX_TAIL_BYTES
from batchyard.model.process import EXITED_WITH_1
from batchyard.model.step import TaskLaunch, step_name, worst_status
from batchyard.plugins.container.interface import StepContainer
from batchyard.transport import streams
from batchyard.transport.orders import StepEnded, TaskFailed

if TYPE_CHECKING:
    from batchyard.containers.sampling.profiler import Profiler

_SCRIPT_NOT_LAUNCHED = 53
"""The status that Slurm records, as exit code 0:53."""
_NOTICE_SECONDS = 1
_GRACE_POLL_SECONDS = 0.1
_ABSENT_SRUN_SECONDS = 3
_TASKS_PER_TURN = 32


class StepRun(Run):
    def __init__(self, host: Host, launch: Launch) -> None:
        super().__init__(host, launch)
        assert launch.step
        self._step = step = launch.step
        self._tools = toolkit(launch.record.plugins)
        self._plan = plan = Plan(launch, step)
        self._switch = self._tools.switch.step(self.job, step)
        self._meter = Meter(plan.node, plan.share.ranks)
        image = plan.context.image
        self._flock = Flock(host, self._tools, self._meter, image.spared if image else None)
        self._wiring = launch.tasks and Wiring(
            host, step, launch.tasks, self.job.owner, plan.node, partial(self._fail, aborted=True)
        )
        self._profiler: Profiler | None = None
        self._early: list[ToShepherd] | None = []
        """What arrives before the tasks have been started."""
        self._delivered: set[str] = set()
        self._stop: Stop | None = None
        self._killing = False
        self._unreported = set(plan.share.ranks)
        self._epilogs: dict[int, list[Task]] = {}
        """Those yet to run, by rank."""
        self._epilog_ranks: dict[int, int] = {}
        self._scribes_dismissal: int | None = None
        self._error_file: str | None = None
        self._tail_file: str | None = None
        self._tail = b""
        self._notice_writer = 0
        self._status = 0
        self._cause: Literal["exited", "stopped", "launch_failed", "lost"] = "exited"
        self._fault = ""

    def execute(self) -> Ended:
        flock = self._flock
        if self._may_start():
            self._start()
        early, self._early = self._early or [], None
        for message in early:
            self.received(message)
        self.loop.until(lambda: not flock.tasks or self._killing)
        # A shell dies of SIGTERM at once, while the srun or the program under it may be saving its work.
        while self._stop and self._has_children and not self._killing and flock.any_handles(signal.SIGTERM):
            self.loop.until(lambda: not self._has_children or self._killing, _GRACE_POLL_SECONDS)
        if self._profiler:
            self._profiler.dismiss()
        if self._scribes_dismissal is not None:
            os.close(self._scribes_dismissal)
        self.loop.until(lambda: not flock.helpers or self._killing)
        self.kill_and_wait()
        self.loop.cancel(self._terminate, self._begin_killing, self.host.starter.dismiss)
        if flock.check_memory():
            self._notify_and_wait(notices.out_of_memory(self._step))
        if self._tail_file and not (self._tail or (self._stop and self._stop.stale)):
            self._tail = read_tail(self, flock.helpers, self._plan.context, self._tail_file)
        unstarted = self._cause == "lost"
        self._clean_up()
        if self._unreported:
            self._on_tasks_exited(list(self._unreported), signal.SIGTERM if self._stop else EXITED_WITH_1)
        ended = int(time.time())
        stale = flock.frozen or (self._stop and self._stop.stale)
        if self._profiler and not stale and (problem := self._profiler.finish()):
            self._notify_and_wait(f"cannot write the profile: {problem}")
        self._see_srun_off()
        cause = "out_of_memory" if flock.out_of_memory and self._cause == "exited" else self._cause
        report = StepEnded(*self.key, ended, self._status, cause, self._meter.usage([]), tail=self._tail)
        return Ended(report, self._fault, unstarted)

    def _may_start(self) -> bool:
        self.loop.until(lambda: not self._flock.halted or self._stop)
        return not self._stop

    def _start(self) -> None:
        launch, plan = self.launch, self._plan
        try:
            attach = self._tools.container.attach
            container = self._tools.call(attach, launch.record.container, launch.number, plan.share.memory)
            self._flock.watch(container)
            self._switch.set_up()
            if launch.profile:
                from batchyard.containers.sampling.profiler import Profiler

                self._profiler = Profiler(self, plan, self._flock, launch.profile)
                self._reap_children = self._profiler.reap
            if launch.work:
                self.host.spool.add_script(*self.key[:2], launch.work.text, self.job.owner)
                script = plan.script(self.host.spool.script_path(*self.key[:2]), container.hides_devices)
                self._error_file = str(script.stderr)
                self._tail_file = str(script.stdout) if launch.work.keep_tail else None
                self._start_script(container, script)
        except OSError as error:
            self._cause = "lost"
            self._fault = f"Cannot start step {self.job.id}.{step_name(launch.number)}: {error}"
            self._tell_srun(f"{plan.node}: {self._fault}")
            return
        try:
            if launch.tasks and self._wiring:
                self._start_tasks(container, launch.tasks, self._wiring)
        except (LaunchError, OSError) as error:
            self._on_launch_failure(str(error))

    def _start_tasks(self, container: StepContainer, launch: TaskLaunch, wiring: Wiring) -> None:
        tasks = list(self._plan.tasks(launch, container.hides_devices))
        self._error_file = tasks[0].stderr if isinstance(tasks[0].stderr, str) else None
        wiring.find_shared_files(tasks)
        for first in range(0, len(tasks), _TASKS_PER_TURN):
            if first:
                self.loop.turn(0)
                if not self._may_start() or self._killing:
                    break
            try:
                for task in (batch := tasks[first : first + _TASKS_PER_TURN]):
                    wiring.connect(task)
                self._fork_tasks(container, batch, first)
            finally:
                wiring.forked()
        if wiring.for_scribe:
            dismissal, self._scribes_dismissal = os.pipe()
            self._flock.helpers.add(
                self.fork(partial(be_scribe, self._plan.context, wiring.for_scribe, dismissal))
            )
            os.close(dismissal)
            wiring.release_scribes_pipes()

    def _start_script(self, container: StepContainer, script: Task) -> None:
        self._prepare(script, 0)
        context, starter = self._plan.context, self.host.starter
        self.loop.later(SHORT_SECONDS, starter.dismiss)
        if pid := starter.start(getattr(container, "entrance", None), context, script):
            self._has_children = True
        self._flock.tasks[pid or self.fork(partial(become_task, container.enter, context, script))] = 0

    def _prepare(self, task: Task, local_rank: int) -> None:
        self._switch.attach(task.environment, task.rank, local_rank)
        self._epilogs[task.rank] = self._plan.epilogs(task)

    def _fork_tasks(self, container: StepContainer, tasks: list[Task], first_local_rank: int) -> None:
        for local_rank, task in enumerate(tasks, first_local_rank):
            self._prepare(task, local_rank)
        # Nothing else is done between the forks: after each, every page written to costs a fault again.
        for rank, work in [
            (t.rank, partial(become_task, container.enter, self._plan.context, t)) for t in tasks
        ]:
            self._flock.tasks[self.fork(work)] = rank

    def _start_epilog(self, rank: int) -> None:
        if self._epilogs.get(rank) and self._flock.container and not self._killing:
            context = replace(self._plan.context, prolog=None, site_prolog="", image=None)
            task = self._epilogs[rank].pop(0)
            try:
                pid = self.fork(partial(become_task, self._flock.container.enter, context, task))
            except OSError as error:
                self._tell_srun(f"cannot run the task epilog: {error}")
            else:
                self._flock.helpers.add(pid)
                self._epilog_ranks[pid] = rank

    def exited(self, exits: list[Exit]) -> None:
        flock, by_status = self._flock, dict[int, list[int]]()
        for pid, status, used in exits:
            if pid in flock.helpers:
                flock.helpers.remove(pid)
                if pid in self._epilog_ranks:
                    self._start_epilog(self._epilog_ranks.pop(pid))
                if pid == self._notice_writer and self._stop:
                    self._terminate()
                continue
            rank = flock.tasks.pop(pid, None)
            self._meter.reaped(rank, used)
            if rank is not None:
                by_status.setdefault(status, []).append(rank)
        if complaint := self.host.complaint.take():
            self._on_launch_failure(complaint)
        for status, ranks in by_status.items():
            self._on_tasks_exited(ranks, status)

    def _on_tasks_exited(self, ranks: list[int], status: int) -> None:
        self._unreported.difference_update(ranks)
        if self._cause == "launch_failed":
            status = EXITED_WITH_1 if self._wiring else _SCRIPT_NOT_LAUNCHED
        self._status = worst_status(self._status, status)
        for rank in ranks:
            self._start_epilog(rank)
        if not self._wiring:
            return
        for rank in ranks:
            self._wiring.exited(rank)
        self._wiring.channel.exited(ranks, status, bool(status) and self._flock.check_memory())
        if status and self._step.spec.kill_on_bad_exit:
            self._fail()

    def _fail(self, *, aborted: bool = False) -> None:
        if not self._stop:
            self.report(TaskFailed(*self.key, aborted))

    def _on_launch_failure(self, reason: str) -> None:
        if self._cause == "exited":
            self._cause = "launch_failed"
            self._status = EXITED_WITH_1
        if self._wiring:
            self._tell_srun(reason)
            self._fail()  # tasks on other nodes may be waiting for these
        else:
            self._status = _SCRIPT_NOT_LAUNCHED
            self._tail = error_line(reason)[:MAX_TAIL_BYTES] if self._tail_file else b""
            log_line("WARNING", f"job {self.job.id} could not be launched: {reason!r}")
        self._killing = True

    def received(self, message: ToShepherd) -> None:
        if isinstance(message, Stop):
            self._on_stop(message)
        elif isinstance(message, Pause | Renewed):
            self._flock.obey(message, self._stop)
        elif self._early is not None:
            self._early.append(message)
        elif isinstance(message, Deliver):
            if message.id not in self._delivered:
                self._delivered.add(message.id)
                self._flock.signal(message.signal, message.shell_only)
        elif isinstance(message, streams.SignalTasks):
            self._flock.signal(message.signal)
        elif isinstance(message, streams.Measure):
            usage = self._meter.usage(self._flock.sample())
            self.host.send(streams.Measured(message.channel, usage, tuple(self._flock.tasks)))
        elif self._wiring:
            self._wiring.received(message)

    def service_gone(self) -> None:
        self.received(streams.Detach(0))

    def _on_stop(self, stop: Stop) -> None:
        earlier = self._stop
        if earlier and earlier.stale:
            return
        self._stop = replace(stop, at_once=True) if earlier and earlier.at_once else stop
        if self._wiring and (stop.abandoned or stop.stale):
            self._wiring.channel.abandon()
        if self._unreported and self._cause == "exited":
            self._cause = "stopped"
        if stop.stale or (earlier and stop.at_once):
            self._begin_killing()
        elif not earlier:
            if self._flock.tasks and self._plan.node_index == 0:
                self._notify(notices.cancelled(self._step, self._plan.node, stop.why))
            self.loop.later(_NOTICE_SECONDS if self._notice_writer else 0, self._terminate)

    def _terminate(self) -> None:
        """Follows the notice, so that it comes before whatever the tasks say as they end."""
        assert self._stop
        self._notice_writer = 0
        self.loop.cancel(self._terminate)
        if not self._stop.at_once:
            self._flock.suspend(False)
            self._flock.signal(signal.SIGCONT)
            self._flock.signal(signal.SIGTERM)
        self.loop.later(0 if self._stop.at_once else self.launch.timeouts.kill_wait, self._begin_killing)

    def _begin_killing(self) -> None:
        self._killing = True

    def kill(self) -> None:
        self.host.starter.dismiss()
        self._flock.kill()

    def _notify(self, text: str) -> None:
        if not self._error_file:
            self._tell_srun(text)
        elif not self._flock.frozen and not (self._stop and self._stop.stale):
            try:
                self._notice_writer = self.fork(
                    partial(append_notice, self._plan.context, self._error_file, text)
                )
                self._flock.helpers.add(self._notice_writer)
            except OSError as error:
                log_line("WARNING", f"job {self.job.id}: cannot write {text!r}: {error}")

    def _notify_and_wait(self, text: str) -> None:
        self._notify(text)
        self.loop.until(lambda: not self._flock.helpers, _NOTICE_SECONDS)
        self.kill_and_wait()

    def _tell_srun(self, text: str) -> None:
        if self._wiring:
            self._wiring.channel.output(True, error_line(text))

    def _clean_up(self) -> None:
        for release in (self._flock.close, self._switch.clean_up):
            try:
                release()
            except OSError as error:
                self._fault = f"Cannot clean up after job {self.job.id}: {error}"

    def _see_srun_off(self) -> None:
        """Waits for srun to take everything: for good, unless the step has been told to stop."""
        if self._wiring:
            channel, timeouts = self._wiring.channel, self.launch.timeouts
            self._wiring.close()
            channel.finished(self._cause == "stopped")
            while not self.loop.until(lambda: not channel.unacknowledged, 0.25):
                patience = (
                    max(timeouts.kill_wait, timeouts.message) if channel.attached else _ABSENT_SRUN_SECONDS
                )
                if self._stop and time.monotonic() - channel.last_change > patience:
                    break
        self.loop.cancel(self._terminate, self._begin_killing)
