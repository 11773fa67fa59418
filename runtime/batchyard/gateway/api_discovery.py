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
    """The first cluster whose commands are on PATH, else the default one, else that of a link to `sbatch`."""
    for entry in os.get_exec_path():
        folder, name = os.path.split(entry.rstrip("/"))
        if name == COMMANDS and os.path.isabs(folder) and is_cluster_folder(folder):
            return folder
    default = default_folder()
    if not is_cluster_folder(default):
        # In a pod, `kubectl exec` has only such links on its PATH.
        for link in (os.path.join(entry, "sbatch") for entry in os.get_exec_path() if os.path.isabs(entry)):
            folder = os.path.dirname(os.path.dirname(os.readlink(link))) if os.path.islink(link) else ""
            if os.path.isabs(folder) and is_cluster_folder(folder):
                return folder
    return default


def is_cluster_folder(folder: str) -> bool:
    return _has(folder, "cluster.yaml") and _has(folder, f"{COMMANDS}/sbatch")


def _has(folder: str, name: str) -> bool:
    return os.path.exists(os.path.join(folder, name))
