from batchyard.slurm.session import Session


async def run(session: Session) -> int:
    raise NotImplementedError
