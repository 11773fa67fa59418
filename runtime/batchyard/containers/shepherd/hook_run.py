"""A prolog or an epilog. It runs as the service's user, outside the job's container and its lease."""

import os
import time

from batchyard.containers.protocol import HOOKS, PROLOG, Ended, ToShepherd
from batchyard.containers.shepherd.children import Exit
from batchyard.containers.shepherd.run import Run
from batchyard.containers.shepherd.task import SYSTEM_PATH
from batchyard.model.environment import hook_environment
from batchyard.plugins.container import procfs
from batchyard.transport.orders import StepEnded


class HookRun(Run):
    _pid = 0
    _status: int | None = None

    def execute(self) -> Ended:
        problem = self._run()
        report = StepEnded(*self.key, int(time.time()), self._status or 0)
        return Ended(report, problem and f"{HOOKS[self.launch.number].title()} error: {problem}")

    def _run(self) -> str:
        record, seconds = self.launch.record, self.launch.timeouts.hook
        path = record.prolog if self.launch.number == PROLOG else record.epilog
        environment = hook_environment(
            self.job, record.cluster, record.plugins.node, HOOKS[self.launch.number]
        )
        environment["PATH"] = os.pathsep.join(filter(None, (self.launch.commands, SYSTEM_PATH)))

        def become_hook() -> None:
            os.setsid()
            # A job's name must not be able to fail the hook, and so drain the node.
            os.execve(path, [path], {name: value.replace("\0", "") for name, value in environment.items()})

        try:
            self._pid = self.fork(become_hook)
        except OSError as error:
            return f"cannot run {path}: {error.strerror}"
        in_time = self.loop.until(lambda: self._status is not None, seconds)
        self.kill_and_wait()
        if complaint := self.host.complaint.take():
            return complaint
        if not in_time:
            return f"{path} ran for over {seconds:g} s for job {self.job.id}"
        code = os.waitstatus_to_exitcode(self._status or 0)
        outcome = f"exited with {code}" if code > 0 else f"was killed by signal {-code}"
        return f"{path} {outcome} for job {self.job.id}" if code else ""

    def exited(self, exits: list[Exit]) -> None:
        for pid, status, _ in exits:
            if pid == self._pid:
                self._status = status

    def kill(self) -> None:
        procfs.kill_descendants(os.getpid())

    def received(self, message: ToShepherd) -> None:
        pass  # a hook that has begun is left to finish

    def service_gone(self) -> None:
        pass
