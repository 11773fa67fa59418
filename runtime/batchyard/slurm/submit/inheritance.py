"""What a job or step takes from the command's process: variables (--export), limits and umask."""

import os
import re

from batchyard.model.limits import MAX_ENVIRONMENT_BYTES
from batchyard.model.process import RESOURCE_LIMITS, Inheritance
from batchyard.slurm.submit.job import OPTION_VARIABLES
from batchyard.slurm.submit.settings import Settings

# A comma within quotes is part of the value, and as in Slurm so are the quotes.
_ITEM = re.compile(r"""(?:"[^"]*"|'[^']*'|[^,])+""")


async def read_inheritance(settings: Settings, implied: dict[str, str], arguments: int) -> Inheritance:
    """`arguments` is their size, which counts towards the limit."""
    session = settings.session
    items = _ITEM.findall(settings.get("export", "ALL"))
    keywords = {item.upper() for item in items} & {"ALL", "NONE", "NIL"}
    if len(items) > 1 and keywords - {"ALL"}:
        raise settings.error("--export=NONE cannot be combined with other values")
    everything = "ALL" in keywords and "export-file" not in settings
    login = session.command == "sbatch" and ("get-user-env" in settings or not keywords & {"ALL", "NIL"})

    added = await _export_file(settings) if "export-file" in settings else {}
    for name, equals, value in (item.partition("=") for item in items if item.upper() not in keywords):
        if equals or name in session.environment:
            added[name] = value if equals else session.environment[name]
    if everything and session.command == "srun":
        # As its manual says, and unlike sbatch, srun lets the user's variables win over those after ALL.
        added = {name: value for name, value in added.items() if name not in session.environment}
    added |= implied
    if "export" in settings:
        added["SLURM_EXPORT_ENV"] = settings["export"]
    if login:
        added["SLURM_GET_USER_ENV"] = "1"

    environment = session.raw_environment
    nested = session.command == "sbatch" and "SLURM_JOB_ID" in session.environment
    stale = OPTION_VARIABLES & session.environment.keys() if nested else ()
    if added or stale or not everything:
        kept = {
            name: value
            for name, value in session.environment.items()
            if (everything or name.startswith("SLURM_")) and name not in stale
        }
        environment = os.fsencode("\0".join(f"{name}={value}" for name, value in (kept | added).items()))
    if len(environment) + arguments > MAX_ENVIRONMENT_BYTES:
        raise settings.error(f"The environment and arguments may have at most {MAX_ENVIRONMENT_BYTES} bytes")
    umask = session.environment.get("SLURM_UMASK", "")
    return Inheritance(
        environment,
        login,
        int(umask, 8) if re.fullmatch("0?[0-7]{1,3}", umask) else session.umask,
        _limits(settings),
        "propagate" in settings,
    )


async def _export_file(settings: Settings) -> dict[str, str]:
    name = settings["export-file"]
    path = f"/dev/fd/{name}" if name.isdigit() else name
    data = await settings.read_file(
        path, MAX_ENVIRONMENT_BYTES, f"Could not open user environment file {name}"
    )
    entries = [entry.partition("=") for entry in os.fsdecode(data).split("\0")]
    return {name: value for name, equals, value in entries if name and equals}


def _limits(settings: Settings) -> tuple[tuple[str, int], ...]:
    names = {name.removeprefix("RLIMIT_") for name in (settings.get("propagate") or "ALL").upper().split(",")}
    if "ALL" in names:
        return settings.session.limits
    for name in names - {*RESOURCE_LIMITS, "NONE"}:
        raise settings.error(f"Bad rlimit name: {name}", f"--propagate={settings['propagate']} is not valid.")
    return tuple(limit for limit in settings.session.limits if limit[0] in names)
