"""srun's --prolog and --epilog, which run on srun's own host with the step's command as their arguments."""

import os

from batchyard.model.environment import inherited, job_environment
from batchyard.model.job import Job
from batchyard.slurm.plans import SrunPlan
from batchyard.slurm.session import CommandError, Session


async def run_prolog(session: Session, plan: SrunPlan, job: Job) -> None:
    if code := await _run(session, plan, job, "prolog", plan.prolog, {}):
        raise CommandError(f"srun: error: srun prolog failed rc = {code}. Aborting step.")


async def run_epilog(session: Session, plan: SrunPlan, job: Job, step: int) -> None:
    variables = dict.fromkeys(("SLURM_STEP_ID", "SLURM_STEPID"), str(step))
    if code := await _run(session, plan, job, "epilog", plan.epilog, variables):
        await session.say("epilog", f"srun: error: srun epilog failed status={code}\n", error=True)


async def _run(
    session: Session, plan: SrunPlan, job: Job, key: str, program: str | None, variables: dict[str, str]
) -> int:
    """As in Slurm, one that cannot be run is only remarked on."""
    if not program:
        return 0
    added = job_environment(job, await session.cluster_name()) | variables
    environment = inherited(session.raw_environment, job.id) | {
        os.fsencode(name): os.fsencode(value) for name, value in added.items()
    }
    argv = [os.fsencode(program), *plan.launch.programs[0].argv]
    try:
        return await session.process.run_once(key, argv, b"\0".join(map(b"=".join, environment.items())))
    except OSError as error:
        await session.say(key, f"srun: error: cannot run the {key} {program}: {error.strerror}\n", error=True)
        return 0
