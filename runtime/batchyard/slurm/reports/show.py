from batchyard.slurm.session import Session


async def show(
    session: Session, entity: str, names: list[str], *, one_line: bool, details: bool, json: bool
) -> int:
    raise NotImplementedError
