"""What an srun or salloc command line comes to, once its options and environment have been read."""

from dataclasses import dataclass

from batchyard.model.job import JobSpec
from batchyard.model.step import StepSpec, TaskLaunch


@dataclass(frozen=True)
class AllocationPlan:
    spec: JobSpec
    immediate: int | None = None
    """Give up after waiting this many seconds."""
    test_only: bool = False
    quiet: bool = False
    verbose: int = 0


@dataclass(frozen=True)
class SallocPlan:
    allocation: AllocationPlan
    command: tuple[str, ...]
    """Empty for the user's shell."""
    environment: dict[str, str]
    """Variables that the options add for the command, beyond those that describe the job."""
    no_shell: bool = False
    kill_signal: int | None = None
    """--kill-command: sent to the command when the allocation is revoked."""


@dataclass(frozen=True)
class SrunPlan:
    allocation: AllocationPlan
    """Its `spec` is used only where there is no `job`."""
    job: int | None
    step: StepSpec
    launch: TaskLaunch
    """With --pty its `terminal` is 0 by 0, to be filled in from the user's."""
    stdin_file: str | None = None
    stdout_file: str | None = None
    stderr_file: str | None = None
    """Patterns that name one file for the whole step, which srun itself opens."""
    wait_after_first_exit: int = 0
    quit_on_interrupt: bool = False
    disable_status: bool = False
    prolog: str | None = None
    epilog: str | None = None
