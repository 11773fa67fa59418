"""A child's steps towards being a user's task, for shepherds and for their starters.

A starter's worth is in its size, so this package imports nothing of Batchyard's, and not even `typing`.
"""

import errno
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

ERROR_PREFIX = "slurmstepd: error: "
"""Tools look for this in a job's output."""
COMPLAINT_BYTES = 4096
GREETING = b"starter 1"
"""Changes whenever the orders to a starter do."""
MAX_ORDER_BYTES = 1 << 16

Environment = dict[bytes, bytes]
Stream = int | str
"""An open descriptor, or a path for the user to open."""


class LaunchError(Exception):
    """The user's tasks cannot start, through no fault of the node's."""


def as_complaint(text: str) -> bytes:
    return text.encode(errors="replace")[: COMPLAINT_BYTES - 1].ljust(COMPLAINT_BYTES, b"\0")


def error_line(text: str) -> bytes:
    return f"{ERROR_PREFIX}{text}\n".encode(errors="replace")


def warn(text: str) -> None:
    try:
        os.write(2, error_line(text))
    except OSError:
        return


def change_user(name: str, uid: int, gid: int, groups: tuple[int, ...], umask: int) -> None:
    if os.geteuid() == 0:
        try:
            os.setgroups(groups)
        except PermissionError:  # in a user namespace, which is harmless only if the user stays the same
            if uid:
                raise
        os.setresgid(gid, gid, gid)
        os.setresuid(uid, uid, uid)
    elif uid != os.geteuid():
        raise LaunchError(f"this node's service is unprivileged, and cannot run jobs of {name}")
    os.umask(umask)


def open_output(path: str, truncate: bool) -> int:
    """Always appending, so that processes which share a file do not overwrite each other."""
    return _open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_TRUNC * truncate)


def _make_folder(path: str, workdir: str) -> None:
    """A missing working directory is a missing mount or a deleted project, and must not be made up."""
    folder = os.path.dirname(path)
    if not os.access(folder, os.F_OK) and os.path.isdir(workdir):
        try:
            os.makedirs(folder, exist_ok=True)
        except OSError as error:
            raise LaunchError(f"Could not make the folder of {path}: {error.strerror}") from None


def _open(path: str, flags: int) -> int:
    try:
        return os.open(path, flags | os.O_NOCTTY, 0o666)
    except OSError as error:
        raise LaunchError(f"Could not open {path}: {error.strerror}") from None


def move_in(
    stdin: Stream, stdout: Stream, stderr: Stream, truncate: bool, workdir: str, *, is_script: bool
) -> None:
    """Connects the standard streams, and changes to the working directory."""
    shared = stderr == stdout
    for stream in {stdout, stderr}:
        # Clients make `logs/%j` once sbatch has told them the id, and by then the script is starting.
        if is_script and isinstance(stream, str):
            _make_folder(stream, workdir)
    if isinstance(stdin, str):
        stdin = _open(stdin, os.O_RDONLY)
    if isinstance(stdout, str):
        stdout = open_output(stdout, truncate)
    if isinstance(stderr, str):
        stderr = stdout if shared else open_output(stderr, truncate)
    os.dup2(stdout, 1)
    os.dup2(stderr, 2)
    os.dup2(stdin, 0)
    try:
        os.chdir(workdir)
    except OSError as error:
        warn(f"couldn't chdir to `{workdir}': {error.strerror}: going to /tmp instead")
        os.chdir("/tmp")


def execute(argv: list[bytes], environment: Environment) -> "NoReturn":
    """As Slurm does, a failure exits with its errno, and a program may lie in the working directory."""
    name = argv[0]
    folders = [b""] if b"/" in name else [*environment.get(b"PATH", b"").split(b":"), b"."]
    code, interpreter = errno.ENOENT, ""
    for folder in folders:
        path = folder + b"/" + name if folder else name
        # Looking first spares converting the environment once for each folder.
        if folder and not os.access(path, os.F_OK):
            continue
        try:
            os.execve(path, argv, environment)
        except OSError as error:
            code = error.errno or code
            interpreter = _interpreter(path) if code == errno.ENOENT else ""
    subject = f"bad interpreter({interpreter})" if interpreter else os.fsdecode(name)
    warn(f"execve(): {subject}: {os.strerror(code)}")
    os._exit(code)


def _interpreter(path: bytes) -> str:
    try:
        with open(path, "rb") as script:
            line = script.readline(256)
    except OSError:
        return ""
    return os.fsdecode(line[2:].strip(b" \n")).replace("\r", "\\r") if line.startswith(b"#!") else ""
