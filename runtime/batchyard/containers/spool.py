"""The node's spool, shared by the service and its shepherds.

    settings, lease, lock         the node's own state
    jobs/JOB.ATTEMPT              a JobRecord
    jobs/JOB.ATTEMPT.STEP         a Claim, and then an Ended
    scripts/JOB.ATTEMPT           the batch script, which its user can read
    logins.sock, logins/UID       where sshd asks about a login, and the job's variables for its shell
    guests                        the users to whom the node has lent a name
    shepherds/NAME                each shepherd's socket
    profiles/JOB_STEP_NODE        a profile that the merger has not yet taken
    image-trial/                  where the launch plugin tries an image
    plugins/NAME/                 a container plugin's own

Launches are not synced: they can be lost only in a reboot, which changes the node's incarnation.
"""

import os
import struct
from contextlib import suppress

import msgspec

from batchyard.containers.protocol import MAX_MESSAGE_BYTES, Claim, Ended, JobRecord
from batchyard.model.process import Identity
from batchyard.plugins.container.procfs import read
from batchyard.transport.framing import FrameError, FrameReader, frame

_DEADLINE = struct.Struct("d")
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


def write_all(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(descriptor, view) :]


def _create(name: str, data: bytes, folder: int | None, mode: int = 0o600) -> int:
    """A new file, still open. It is written whole or not left behind."""
    descriptor = os.open(name, _CREATE, mode, dir_fd=folder)
    try:
        write_all(descriptor, data)
    except OSError:
        os.close(descriptor)
        os.unlink(name, dir_fd=folder)
        raise
    return descriptor


def _remove(name: str, folder: int | None) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)


def _name(job: int, attempt: int, step: int | None = None) -> str:
    return f"{job}.{attempt}" if step is None else f"{job}.{attempt}.{step}"


class Spool:
    def __init__(self, path: str) -> None:
        self.path = path
        for name, mode in (("", 0o711), ("jobs", 0o700), ("scripts", 0o711), ("shepherds", 0o700)):
            os.makedirs(f"{path}/{name}", exist_ok=True)
            os.chmod(f"{path}/{name}", mode)
        self._jobs = os.open(f"{path}/jobs", os.O_DIRECTORY)
        self._sockets = os.open(f"{path}/shepherds", os.O_DIRECTORY)
        self._lease = os.open(f"{path}/lease", os.O_RDWR | os.O_CREAT, 0o600)

    def load(self, name: str) -> bytes | None:
        try:
            return read(f"{self.path}/{name}")
        except FileNotFoundError:
            return None

    def save(self, name: str, data: bytes, *, durable: bool = True, reader: Identity | None = None) -> None:
        draft = f"{self.path}/draft"
        _remove(draft, None)
        descriptor = _create(draft, data, None)
        try:
            if reader and reader.uid != os.geteuid():
                os.fchown(descriptor, reader.uid, reader.gid)
            if durable:
                os.fsync(descriptor)
        finally:
            os.close(descriptor)
        os.replace(draft, f"{self.path}/{name}")

    def lease(self) -> float:
        """Until when jobs may run, on the monotonic clock."""
        data = os.pread(self._lease, _DEADLINE.size, 0)
        return float(_DEADLINE.unpack(data)[0]) if len(data) == _DEADLINE.size else 0.0

    def set_lease(self, deadline: float) -> None:
        os.pwrite(self._lease, _DEADLINE.pack(deadline), 0)

    def socket_path(self, name: str) -> str:
        """Short enough for a Unix socket, however deep the spool lies."""
        return f"/proc/self/fd/{self._sockets}/{name}"

    def shepherds(self) -> list[str]:
        return os.listdir(self._sockets)

    def remove_socket(self, name: str) -> None:
        _remove(name, self._sockets)

    def add_job(self, record: JobRecord) -> None:
        name = _name(record.job.id, record.job.attempt)
        os.close(_create(name, msgspec.msgpack.encode(record), self._jobs))

    def update_job(self, record: JobRecord) -> None:
        name = _name(record.job.id, record.job.attempt)
        self.save(f"jobs/{name}", msgspec.msgpack.encode(record), durable=False)

    def contents(self) -> dict[tuple[int, int], list[int]]:
        """Each job and attempt, with the steps that have a file."""
        jobs: dict[tuple[int, int], list[int]] = {}
        for name in os.listdir(self._jobs):
            with suppress(ValueError):  # not ours: an editor's backup, say
                job, attempt, *step = map(int, name.split("."))
                jobs.setdefault((job, attempt), []).extend(step)
        return jobs

    def job(self, job: int, attempt: int) -> JobRecord | None:
        """None if a crash cut its writing short."""
        try:
            return msgspec.msgpack.decode(read(_name(job, attempt), self._jobs), type=JobRecord)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def claim(self, job: int, attempt: int, step: int, claim: Claim) -> int:
        """The step's file, open for its end to be added. Raises FileExistsError if it is claimed."""
        return _create(_name(job, attempt, step), frame(claim), self._jobs)

    def is_claimed(self, job: int, attempt: int, step: int) -> bool:
        return os.access(_name(job, attempt, step), os.F_OK, dir_fd=self._jobs)

    def step(self, job: int, attempt: int, step: int) -> tuple[Claim | None, Ended | None]:
        """As much of the step's file as is whole."""
        claim = ended = None
        with suppress(FileNotFoundError, FrameError, msgspec.DecodeError, StopIteration):
            bodies = FrameReader(MAX_MESSAGE_BYTES).feed(read(_name(job, attempt, step), self._jobs))
            claim = msgspec.msgpack.decode(next(bodies), type=Claim)
            ended = msgspec.msgpack.decode(next(bodies), type=Ended)
        return claim, ended

    def sync(self, job: int, attempt: int, step: int) -> None:
        """Makes a step's end survive a reboot."""
        for name in (_name(job, attempt, step), _name(job, attempt), "."):
            with suppress(OSError):
                descriptor = os.open(name, os.O_RDONLY, dir_fd=self._jobs)
                try:
                    os.fsync(descriptor)
                finally:
                    os.close(descriptor)

    def forget(self, job: int, attempt: int, step: int | None = None) -> None:
        _remove(_name(job, attempt, step), self._jobs)

    def script_path(self, job: int, attempt: int) -> str:
        return f"{self.path}/scripts/{_name(job, attempt)}"

    def add_script(self, job: int, attempt: int, text: bytes, owner: Identity) -> None:
        descriptor = _create(self.script_path(job, attempt), text, None, 0o500)
        try:
            if owner.uid and not os.geteuid():
                os.fchown(descriptor, owner.uid, owner.gid)
        finally:
            os.close(descriptor)

    def remove_script(self, job: int, attempt: int) -> None:
        _remove(self.script_path(job, attempt), None)
