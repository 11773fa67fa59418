"""The `batchyard` command. Everything is imported late, since `batchyard sbatch` should start fast."""

import gc
import os
import sys

from batchyard.gateway.api_discovery import COMMANDS, find_folder

_OFFLINE = {"sacct": "reports.sacct", "sacctmgr": "accounting.sacctmgr", "sreport": "accounting.sreport"}
"""The commands that need only a database, and their modules."""


def main() -> int:
    gc.set_threshold(50_000)  # imports make many objects, and next to no garbage
    name = sys.argv[1] if len(sys.argv) > 1 else ""
    if name in _OFFLINE and (url := os.environ.get("BATCHYARD_DATABASE")):
        from importlib import import_module

        from batchyard.slurm.offline import run_offline

        return run_offline(name, import_module(f"batchyard.slurm.{_OFFLINE[name]}").run, sys.argv[2:], url)
    if name in ("sh5util", "seff"):
        from batchyard.cli.profiling import cluster, commands

        return commands.run(name, sys.argv[2:], cluster.ClusterView.in_folder())
    if name.startswith("s") and name.isalnum() and name != "status":
        _become(name, sys.argv[2:])
    from batchyard.cli.subcommands import run

    return run(sys.argv[1:])


def _become(name: str, arguments: list[str]) -> None:
    """Returns if the cluster has no such command."""
    program = os.path.join(find_folder(), COMMANDS, name)
    if os.access(program, os.X_OK):
        # Not os.environ, in which Python may have set LC_CTYPE: the job would inherit that.
        with open("/proc/self/environ", "rb") as file:
            entries = [entry.partition(b"=") for entry in file.read().split(b"\0")]
        os.execve(program, [program, *arguments], {key: value for key, _, value in entries if key})
