"""Gives each job an IMEX channel, through which its GPUs on several nodes share memory over NVLink.

The driver uses the lowest channel that a process can open, so a step must see its job's and no other, even
one of the same user. The device node therefore lives in a mount namespace of the step's own, which goes with
its last process and so cannot be left behind.
"""

import ctypes
import errno
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, contextmanager
from typing import Annotated

import msgspec

from batchyard.model.job import Job
from batchyard.model.section import Section
from batchyard.model.step import Step
from batchyard.plugins.switch.interface import (
    JobOnNode,
    NodeStep,
    Options,
    SwitchExhausted,
    SwitchPlugin,
    read_options,
)
from batchyard.plugins.switch.pools import lowest

_DRIVER = "nvidia-caps-imex-channels"
_CLONE_NEWNS = 0x20000
_MS_NOSUID, _MS_NOEXEC, _MS_REC, _MS_SLAVE = 0x2, 0x8, 0x4000, 0x80000

_Path = Annotated[str, msgspec.Meta(pattern="^/.")]


class _Settings(Section, frozen=True):
    channel_count: Annotated[int, msgspec.Meta(ge=2, le=1 << 20)] = 2048
    folder: _Path = f"/dev/{_DRIVER}"
    device_list: _Path = "/proc/devices"


class NvidiaImex(SwitchPlugin):
    id = 105
    serves_batch_steps = True

    def __init__(self, options: Options) -> None:
        self._settings = read_options(options, _Settings)
        self._channels: dict[int, int] = {}
        self._taken = 1  # Channel 0 is the administrator's.

    def recover_job(self, job: Job, data: bytes) -> None:
        self._hold(job, int(data))

    def can_start(self, job: Job) -> bool:
        return lowest(~self._taken) < self._settings.channel_count

    def start_job(self, job: Job, done: Callable[[], None]) -> tuple[bytes, bool]:
        if job.id not in self._channels:
            if not self.can_start(job):
                raise SwitchExhausted(f"all {self._settings.channel_count - 1} IMEX channels are in use")
            self._hold(job, lowest(~self._taken))
        return b"%d" % self._channels[job.id], True

    def channel(self, job: Job, node: str) -> int | None:
        return self._channels.get(job.id)

    def end_job(self, job: Job, done: Callable[[], None]) -> bool:
        if job.id in self._channels:
            self._taken &= ~(1 << self._channels.pop(job.id))
        return True

    def _hold(self, job: Job, channel: int) -> None:
        self._channels[job.id] = channel
        self._taken |= 1 << channel

    def node_step(self, place: JobOnNode, step: Step, data: bytes) -> NodeStep:
        return NodeStep() if place.channel is None else _ChannelDevice(self._settings, place, place.channel)


class _ChannelDevice(NodeStep):
    def __init__(self, settings: _Settings, place: JobOnNode, channel: int) -> None:
        self._settings = settings
        self._place = place
        self._channel = channel
        self._major: int | None = None
        self._namespace = ExitStack()

    def prepare(self) -> None:
        """Finds the driver, whose number differs between nodes. A job without GPUs here can do without."""
        with open(self._settings.device_list) as devices:
            self._major = next((int(row[0]) for row in map(str.split, devices) if row[1:] == [_DRIVER]), None)
        job, node = self._place.job, self._place.node
        if self._major is None and any(share.gpus for share in job.allocation if share.node == node):
            raise OSError(errno.ENODEV, f"{self._settings.device_list} does not list {_DRIVER}")

    def set_up_files(self) -> None:
        if self._major is None:
            return
        folder, owner = self._settings.folder, self._place.job.owner
        os.makedirs(folder, exist_ok=True)
        self._namespace.enter_context(_private_mount(folder))
        device = f"{folder}/channel{self._channel}"
        os.mknod(device, stat.S_IFCHR, os.makedev(self._major, self._channel))
        os.chown(device, owner.uid, owner.gid)
        os.chmod(device, 0o600)

    def clean_up(self) -> None:
        self._namespace.close()


@contextmanager
def _private_mount(folder: str) -> Iterator[None]:
    """Covers the folder with an empty one, for this process and its children only."""
    libc = ctypes.CDLL(None, use_errno=True)

    def check(result: int) -> None:
        if result:
            number = ctypes.get_errno()
            raise OSError(number, f"cannot keep a private {folder}: {os.strerror(number)}")

    # Changing namespace resets the working directory.
    with open("/proc/self/ns/mnt", "rb") as original, chdir(os.curdir):
        check(libc.unshare(_CLONE_NEWNS))
        try:
            check(libc.mount(None, b"/", None, ctypes.c_ulong(_MS_REC | _MS_SLAVE), None))
            flags = ctypes.c_ulong(_MS_NOSUID | _MS_NOEXEC)
            check(libc.mount(b"imex", os.fsencode(folder), b"tmpfs", flags, b"mode=0755,size=64k"))
            yield
        finally:
            check(libc.setns(original.fileno(), _CLONE_NEWNS))
