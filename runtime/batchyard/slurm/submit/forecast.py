"""--test-only."""

from batchyard.model import hostlist
from batchyard.model.errors import RequestError
from batchyard.model.resources import total
from batchyard.slurm.errors import error_text
from batchyard.slurm.session import CommandError, Session
from batchyard.slurm.submit.job import relay_notes
from batchyard.slurm.times import Clock
from batchyard.transport.requests import Submission, Submit


async def forecast(session: Session, submission: Submission) -> str:
    """The line for standard error that says where the job would run."""
    try:
        submitted = await session.call(Submit((submission,), test_only=True))
    except RequestError as error:
        cause = f"{session.command}: error: {error.detail}"
        raise CommandError(f"{cause}\nallocation failure: {error_text(error)}") from None
    await relay_notes(session, submitted)
    job = submitted.started
    assert job, "the dispatcher describes a job that it only tests"
    clock = Clock(session.environment)
    start = clock(max(clock.now, job.spec.begin, job.started))
    return (
        f"{session.command}: Job {job.id} to start at {start} using "
        f"{total(job.allocation).cpus or job.requested.cpus} processors on nodes "
        f"{hostlist.compress(job.nodes) or '(null)'} in partition {job.spec.partition}\n"
    )
