"""Where a cluster's folder is when nobody names it. `batchyard sbatch` loads this, so it imports little."""

import os

SYSTEM_FOLDER = "/var/lib/batchyard"
COMMANDS = "bin"
SOCKET = "run/gateway.sock"


def own_folder() -> str:
    """Where this user's `batchyard up` keeps its cluster."""
    if os.geteuid() == 0:
        return SYSTEM_FOLDER
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return os.path.join(state, "batchyard")


def default_folder() -> str:
    """The user's own cluster, unless only the machine's is up."""
    own = own_folder()
    return SYSTEM_FOLDER if _has(SYSTEM_FOLDER, SOCKET) and not _has(own, SOCKET) else own


def find_folder() -> str:
    """The first cluster whose commands are on PATH, else the default one."""
    for entry in os.get_exec_path():
        folder, name = os.path.split(entry.rstrip("/"))
        if name == COMMANDS and os.path.isabs(folder) and is_cluster_folder(folder):
            return folder
    return default_folder()


def is_cluster_folder(folder: str) -> bool:
    return _has(folder, "cluster.yaml") and _has(folder, f"{COMMANDS}/sbatch")


def _has(folder: str, name: str) -> bool:
    return os.path.exists(os.path.join(folder, name))
