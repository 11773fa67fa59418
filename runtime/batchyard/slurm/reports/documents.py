from batchyard.model.job import Job
from batchyard.slurm.reports.view import View
from batchyard.slurm.session import Session


async def print_jobs(session: Session, jobs: list[Job], view: View, *, as_yaml: bool) -> None:
    raise NotImplementedError
