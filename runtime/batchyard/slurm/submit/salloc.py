"""Reads salloc's command line."""

from batchyard.slurm.plans import SallocPlan
from batchyard.slurm.session import Session
from batchyard.slurm.submit.job import (
    NO_HETEROGENEOUS_JOBS,
    allocation_plan,
    implied_variables,
    job_spec,
    refusals,
)
from batchyard.slurm.submit.resources import read_resources
from batchyard.slurm.submit.settings import Settings
from batchyard.slurm.submit.table import SALLOC


async def plan(session: Session) -> SallocPlan | None:
    """None if it has only printed help or the version."""
    settings = Settings(session)
    with refusals(session, "Job submit/allocate failed"):
        found, command = SALLOC.parse(session.arguments, stop_at_operand=True)
        if SALLOC.answer(session, found):
            return None
        if command[:1] == [":"]:
            raise settings.error(NO_HETEROGENEOUS_JOBS)
        await settings.complete(SALLOC, found)
        resources = await read_resources(settings)
        no_shell = "no-shell" in settings
        spec = job_spec(settings, resources, "no-shell" if no_shell else "interactive", " ".join(command))
    return SallocPlan(
        allocation_plan(settings, spec),
        tuple(command),
        implied_variables(settings, resources),
        no_shell,
        settings.get("kill-command"),
    )
