"""The commands, by the name under which the thin client is called."""

from importlib import import_module

from batchyard.slurm.session import Command, Session

MODULES = {
    "sbatch": "submit.sbatch",
    "srun": "interactive.srun",
    "salloc": "interactive.salloc",
    "scancel": "control.scancel",
    "scontrol": "control.scontrol",
    "squeue": "reports.squeue",
    "sinfo": "reports.sinfo",
    "sacct": "reports.sacct",
    "sstat": "reports.sstat",
}


def _loader(module: str) -> Command:
    async def run(session: Session) -> int:
        command: Command = import_module(f"batchyard.slurm.{module}").run
        return await command(session)

    return run


COMMANDS: dict[str, Command] = {name: _loader(module) for name, module in MODULES.items()}
