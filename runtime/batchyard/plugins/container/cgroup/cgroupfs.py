"""The cgroup file system, as far as its two versions agree."""

import errno
import fcntl
import os
import re
from contextlib import suppress

from batchyard.plugins.container import procfs

UNIFIED = ""
"""The v2 hierarchy's name in /proc/PID/cgroup."""


def own_cgroups() -> dict[str, str]:
    """This process's folder in each mounted hierarchy, by v1 controller or UNIFIED."""
    entries = (line.split(":", 2) for line in os.fsdecode(procfs.peek("/proc/self/cgroup")).splitlines())
    paths = {name: path for _, names, path in entries for name in names.split(",")}
    found = {}
    for line in os.fsdecode(procfs.read("/proc/self/mountinfo")).splitlines():
        fields = line.split(" ")
        kind, options = fields[-3], fields[-1].split(",")
        top, mount_point = map(_unescape, fields[3:5])
        for name in {"cgroup": options, "cgroup2": [UNIFIED]}.get(kind, ()):
            # A container may see only a part of the hierarchy, which need not hold this process.
            if name in paths and f"{paths[name]}/".startswith(f"{top.rstrip('/')}/"):
                folder = os.path.normpath(f"{mount_point}/{paths[name].removeprefix(top)}")
                if str(os.getpid()).encode() in procfs.peek(f"{folder}/cgroup.procs").split():
                    found[name] = folder
    return found


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def write(group: str, name: str, value: object) -> None:
    path = f"{group}/{name}"
    descriptor = os.open(path, os.O_WRONLY)
    try:
        os.write(descriptor, str(value).encode())
    except OSError as error:
        raise OSError(error.errno, f"{error.strerror} (writing {value!r})", path) from None
    finally:
        os.close(descriptor)


def write_if_present(group: str, name: str, value: object) -> bool:
    try:
        write(group, name, value)
    except OSError as error:
        if error.errno not in procfs.GONE:
            raise
        return False
    return True


def make(group: str, mode: int = 0o755) -> bool:
    """False if it existed already."""
    try:
        os.mkdir(group, mode)
    except FileExistsError:
        return False
    return True


def children(group: str) -> list[str]:
    try:
        if os.stat(group).st_nlink == 2:  # far cheaper than listing its many files
            return []
        with os.scandir(group) as entries:
            return [entry.name for entry in entries if entry.is_dir()]
    except FileNotFoundError:
        return []


def subtree(group: str) -> list[str]:
    """The group and all beneath it, parents first."""
    groups = [group]
    for parent in groups:
        groups += [f"{parent}/{name}" for name in children(parent)]
    return groups


def own_pids(group: str) -> list[int]:
    return [int(pid) for pid in procfs.peek(f"{group}/cgroup.procs").split()]


def pids(group: str) -> list[int]:
    return [pid for part in subtree(group) for pid in own_pids(part)]


def signal_all(group: str, number: int) -> None:
    processes = [procfs.status(pid) for pid in pids(group)]
    still_listed = set(pids(group))  # so each status is of a member, and not of its pid's next owner
    for process in processes:
        if process and process.pid in still_listed:
            procfs.send(process, number)


def remove(group: str) -> bool:
    """Removes the group and all beneath it. False if some process holds a part."""
    return _remove_leaf(group) or all(map(_remove_leaf, reversed(subtree(group))))


def _remove_leaf(group: str) -> bool:
    try:
        os.rmdir(group)
    except OSError as error:
        if error.errno == errno.EBUSY:
            return False
        if error.errno not in procfs.GONE:
            raise
    return True


def hold(group: str, how: int = fcntl.LOCK_SH) -> int:
    """A descriptor that keeps `remove_if_abandoned` away for as long as it is open."""
    descriptor = os.open(group, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, how)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def make_and_hold(group: str) -> int:
    while True:
        make(group, 0o711)  # users may read their own limits beneath it, but cannot lock it
        with suppress(FileNotFoundError):
            descriptor = hold(group)
            if os.path.isdir(group):
                return descriptor
            os.close(descriptor)


def remove_if_abandoned(group: str) -> None:
    with suppress(OSError):  # it is held, gone or another user's
        descriptor = hold(group, fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            if not pids(group):
                remove(group)
        finally:
            os.close(descriptor)
