"""A user's profile folder: what its files are called, and how they come to be there."""

import fcntl
import os
import re
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from batchyard.model.process import Identity
from batchyard.model.record import Record
from batchyard.model.step import step_name

FINISHED = ".h5"
JOURNAL = ".samples"
_NAME = re.compile(
    r"([0-9]{1,18})_((?:[0-9]+|batch|extern|interactive)(?:\.[0-9]+)?)_([^/]+)(\.h5|\.samples)"
)


class ProfileError(Exception):
    """A file is damaged, unfinished or not what was asked for. The text says which."""


class NodeFile(Record, frozen=True):
    job: int
    step: str
    node: str
    suffix: str = FINISHED

    @property
    def stem(self) -> str:
        return f"{self.job}_{self.step}_{self.node}"

    @property
    def name(self) -> str:
        return self.stem + self.suffix

    @classmethod
    def parse(cls, name: str) -> "NodeFile | None":
        match = _NAME.fullmatch(name)
        return cls(int(match[1]), match[2], match[3], match[4]) if match else None


def step_label(step: int, attempt: int) -> str:
    """A requeued job has the same steps again, and must not overwrite the earlier ones."""
    return f"{step_name(step)}.{attempt}" if attempt else step_name(step)


def is_step(label: str, wanted: str | None) -> bool:
    return wanted in (None, label, label.partition(".")[0])


def merged_name(job: int) -> str:
    return f"job_{job}{FINISHED}"


def node_files(folder: str) -> dict[int, list[NodeFile]]:
    """By job. Other files are passed over."""
    found: dict[int, list[NodeFile]] = {}
    with suppress(FileNotFoundError):
        for file in filter(None, map(NodeFile.parse, sorted(os.listdir(folder)))):
            found.setdefault(file.job, []).append(file)
    return found


def job_paths(folder: str, job: int) -> list[str]:
    """All that holds the job's samples, merged or not."""
    names = [merged_name(job), *(file.name for file in node_files(folder).get(job, []))]
    return [path for name in names if os.path.exists(path := os.path.join(folder, name))]


@contextmanager
def taking_turns(folder: str) -> Iterator[None]:
    """So that no merge on this host removes files meanwhile, where the file system has locks."""
    with ExitStack() as stack:
        with suppress(OSError):
            descriptor = os.open(folder, os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def make_user_folder(folder: str, owner: Identity) -> None:
    """Where a file server distrusts root this fails, and the user may then try."""
    with suppress(FileExistsError):
        os.makedirs(os.path.dirname(folder))
        os.chmod(os.path.dirname(folder), 0o755)
    with suppress(FileExistsError):
        os.mkdir(folder, 0o700)
    found = os.lstat(folder)
    # Root's own may have been made a moment ago by another node, or by one that died at this point.
    if owner.uid and found.st_uid == os.geteuid() == 0 and _is_empty_folder(folder, found):
        os.chown(folder, owner.uid, owner.gid, follow_symlinks=False)
    found = os.lstat(folder)
    if found.st_uid != owner.uid or not stat.S_ISDIR(found.st_mode):
        raise PermissionError(f"{folder} is not a folder of {owner.user}'s own")


def _is_empty_folder(path: str, found: os.stat_result) -> bool:
    return stat.S_ISDIR(found.st_mode) and not os.listdir(path)


def _draft_of(path: str) -> str:
    folder, name = os.path.split(path)
    return os.path.join(folder, f".{name[:200]}.{os.urandom(6).hex()}.part")


def sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: str, mode: int = 0o666, *, durable: bool = True) -> Iterator[str]:
    """Yields an empty draft, which takes the file's place if all goes well."""
    path = os.path.realpath(path)
    draft = _draft_of(path)
    try:
        os.close(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode))
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    try:
        with suppress(FileNotFoundError):
            os.chmod(draft, stat.S_IMODE(os.stat(path).st_mode) | stat.S_IRUSR | stat.S_IWUSR)
        yield draft
        if durable:
            sync(draft)
        os.replace(draft, path)
        if durable:
            sync(os.path.dirname(path))
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)
