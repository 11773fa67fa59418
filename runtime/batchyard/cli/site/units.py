"""The daemons' systemd units on this host."""

import stat
import subprocess
from pathlib import Path

_FOLDER = Path("/etc/systemd/system")
_SETTLED = {"ActiveState": "active", "UnitFileState": "enabled", "NeedDaemonReload": "no"}


def installed() -> list[Path]:
    return sorted(_FOLDER.glob("batchyard-*.service"))


def settled() -> dict[str, str]:
    """The text of each that is enabled and runs as written, so that the roles can pass over it."""
    paths = [path for path in installed() if stat.S_IMODE(path.lstat().st_mode) == 0o644]
    if not paths:
        return {}
    command = ["systemctl", "show", f"--property={','.join(_SETTLED)}", *(path.name for path in paths)]
    states = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split("\n\n")
    return {
        path.stem: path.read_text(errors="replace")
        for path, state in zip(paths, states, strict=True)
        if dict(line.split("=") for line in state.split()) == _SETTLED
    }
