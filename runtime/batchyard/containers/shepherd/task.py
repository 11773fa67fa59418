"""What a forked child does to become a user's task. All that may hang or is the user's happens here.

Each page that a child writes to is copied, so the usual path does as little as it can.
"""

import fcntl
import os
import pwd
import resource
import signal
import termios
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NoReturn

import msgspec

from batchyard.containers.shepherd.bare import (
    Environment,
    Stream,
    change_user,
    error_line,
    execute,
    move_in,
    warn,
)
from batchyard.containers.shepherd.children import ignore_signals
from batchyard.containers.spool import write_all
from batchyard.model.process import Identity

if TYPE_CHECKING:
    from batchyard.containers.shepherd.in_image import InImage

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
PMI_DESCRIPTOR = 3

_LOGIN_SECONDS = 120
_LOGIN_MARK = b"\0BATCHYARD_ENVIRONMENT\0"
_LOGIN_COMMAND = r"/usr/bin/printf '\0BATCHYARD_ENVIRONMENT\0'; /usr/bin/env -0"


class Context(msgspec.Struct, gc=False):
    """What all of a step's tasks share."""

    owner: Identity
    workdir: str
    umask: int
    limits: list[tuple[int, tuple[int, int]]]
    truncate: bool
    login: bool
    commands: bytes
    prolog: str | None = None
    site_prolog: str = ""
    image: "InImage | None" = None


class Task(msgspec.Struct, gc=False):
    rank: int
    argv: list[bytes]
    environment: Environment
    stdin: Stream = 0
    stdout: Stream = 0
    stderr: Stream = 0
    """A shepherd's descriptor 0 is /dev/null."""
    cpus: tuple[int, ...] = ()
    pmi: int | None = None
    terminal: bool = False
    greeting: str = ""
    """Written to its standard error before it starts."""
    is_script: bool = False


def become_user(context: Context) -> None:
    owner = context.owner
    change_user(owner.user, owner.uid, owner.gid, owner.groups, context.umask)


def append_notice(context: Context, path: str, text: str) -> None:
    ignore_signals()
    become_user(context)
    with suppress(OSError):
        write_all(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NOCTTY | os.O_NONBLOCK), error_line(text))


def become_task(enter: Callable[[], None], context: Context, task: Task) -> NoReturn:
    """What applies to every batch script is done in `bare/serving.py` too."""
    enter()
    if task.cpus:
        os.sched_setaffinity(0, task.cpus)
    if task.terminal:
        os.setsid()
        fcntl.ioctl(int(task.stdin), termios.TIOCSCTTY, 0)
    else:
        os.setpgid(0, 0)
    if context.image:
        context.image.introduce(context.owner)
    become_user(context)
    move_in(task.stdin, task.stdout, task.stderr, context.truncate, context.workdir, is_script=task.is_script)
    environment = task.environment
    if context.login:
        environment = _login_environment(context.owner) | environment
        offer_commands(environment, context.commands)
    environment[b"SLURM_TASK_PID"] = b"%d" % os.getpid()
    if task.greeting:
        os.write(2, task.greeting.encode())
    if context.site_prolog:
        _run_prolog("TaskProlog", context.site_prolog, environment)
    if context.prolog:
        _run_prolog("--task-prolog", context.prolog, environment)
    argv = _in_image(context.image, task.argv, environment) if context.image else task.argv
    if task.pmi is not None:
        os.dup2(task.pmi, PMI_DESCRIPTOR)
        os.set_inheritable(PMI_DESCRIPTOR, True)
    for kind, limits in context.limits:
        resource.setrlimit(kind, limits)
    execute(argv, environment)


def _in_image(image: "InImage", argv: list[bytes], environment: Environment) -> list[bytes]:
    try:
        return image.command(argv, environment)
    except OSError as error:
        warn(f"cannot use the image {image.source}: {error.strerror or error}")
        os._exit(1)


def offer_commands(environment: Environment, commands: bytes) -> None:
    path = environment.setdefault(b"PATH", SYSTEM_PATH.encode())
    if commands and commands not in path.split(b":"):
        environment[b"PATH"] = commands + b":" + path


def _capture(argv: list[str], environment: Environment, seconds: float | None = None) -> bytes | None:
    """A program's output, or None if it fails. With `seconds`, it is also kept quiet."""
    # A file and not a pipe, which a daemon that the program starts would hold open.
    output = os.memfd_create("output")
    actions: list[tuple[int, ...] | tuple[int, int, str, int, int]] = [
        (os.POSIX_SPAWN_DUP2, output, 1),
        *((os.POSIX_SPAWN_OPEN, n, os.devnull, os.O_RDWR, 0) for n in ((0, 2) if seconds else (0,))),
    ]
    try:
        pid = os.posix_spawn(argv[0], argv, environment, file_actions=actions)
    except OSError as error:
        warn(f"cannot run {argv[0]}: {error.strerror}")
        return None
    deadline = time.monotonic() + (seconds or 0)
    while not (child := os.waitpid(pid, os.WNOHANG if seconds else 0))[0]:
        if time.monotonic() > deadline:
            os.kill(pid, signal.SIGKILL)
        time.sleep(0.002)
    return None if child[1] else os.pread(output, os.fstat(output).st_size, 0)


def _login_environment(owner: Identity) -> Environment:
    try:
        account = pwd.getpwuid(owner.uid)
        home, shell = account.pw_dir, account.pw_shell or "/bin/sh"
    except KeyError:
        home, shell = owner.home or "/", owner.shell or "/bin/sh"
    basics = {"HOME": home, "SHELL": shell, "USER": owner.user, "LOGNAME": owner.user, "PATH": SYSTEM_PATH}
    environment = {os.fsencode(name): os.fsencode(value) for name, value in basics.items()}
    # csh takes -l only as its sole argument, and reads its own start-up files anyway.
    login = [] if shell.endswith("csh") else ["-l"]
    output = _capture([shell, *login, "-c", _LOGIN_COMMAND], environment, _LOGIN_SECONDS)
    if output is None or _LOGIN_MARK not in output:
        warn(f"cannot get the login environment from {shell}: going on without it")
        return environment
    entries = (entry.partition(b"=") for entry in output.partition(_LOGIN_MARK)[2].split(b"\0"))
    return {name: value for name, equals, value in entries if name and equals}


def _run_prolog(name_shown: str, path: str, environment: Environment) -> None:
    output = _capture([path], environment | {b"SLURM_SCRIPT_CONTEXT": b"prolog_task"})
    if output is None:
        warn(f"{name_shown} failed status=1")
        os._exit(1)
    for line in output.splitlines():
        verb, _, rest = line.lstrip().partition(b" ")
        if verb == b"export":
            name, equals, value = rest.partition(b"=")
            if equals and name.strip():
                environment[name.strip()] = value
        elif verb == b"unset":
            environment.pop(rest.strip(), None)
        elif verb == b"print":
            write_all(1, rest + b"\n")
