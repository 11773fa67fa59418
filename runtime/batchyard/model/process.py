"""Who a job's processes run as, and what they inherit from the command that asked for them."""

from collections.abc import Iterable
from typing import Literal, get_args

from batchyard.model.record import Count, Record, Text

ResourceLimit = Literal["AS", "CORE", "CPU", "DATA", "FSIZE", "MEMLOCK", "NOFILE", "NPROC", "RSS", "STACK"]
RESOURCE_LIMITS: tuple[ResourceLimit, ...] = get_args(ResourceLimit)
EXITED_WITH_1 = 1 << 8
"""The wait status of what failed without a process to give it one."""


class Identity(Record, frozen=True):
    """Taken by a gateway from the kernel, never from what a command says."""

    uid: int
    gid: int
    user: str
    group: str
    groups: tuple[int, ...] = ()
    home: str = ""
    shell: str = ""
    """These two are for a node that does not know the user."""
    group_names: tuple[str, ...] = ()
    """Of `groups`, for partitions and reservations that admit only some."""

    def is_in(self, groups: Iterable[str | int]) -> bool:
        """In any of these, by name or number."""
        own = {self.group, *self.group_names, str(self.gid), *map(str, self.groups)}
        return not own.isdisjoint(map(str, groups))


class Inheritance(Record, frozen=True):
    """Private to the owner and administrators."""

    environment: bytes = b""
    """`NAME=value` entries joined by NUL, after --export has been applied."""
    login_environment: bool = False
    """Start from the user's login environment on the node, with `environment` on top."""
    umask: Count = 0o022
    limits: tuple[tuple[Text, int], ...] = ()
    """Soft limits by name without `RLIMIT_`, such as ("NOFILE", 1024); -1 is unlimited."""
    limits_chosen: bool = False
    """By --propagate, so they hold over `containers.nodeLimits`."""


class Streams(Record, frozen=True):
    """File name patterns, relative to the working directory."""

    stdin: Text | None = None
    stdout: Text | None = None
    stderr: Text | None = None
    append: bool | None = None
    """None: a step does as its job does; a job truncates, unless it was requeued."""
