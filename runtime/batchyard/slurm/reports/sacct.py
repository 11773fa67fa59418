from batchyard.slurm.options import OptionTable
from batchyard.slurm.session import Session

OPTIONS = OptionTable("sacct", "sacct [OPTIONS]", [])


async def run(session: Session) -> int:
    raise NotImplementedError
