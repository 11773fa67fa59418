"""The part of the thin client that srun, salloc and sbcast load: signals, input, a terminal, a child.

Whatever blocks has a thread of its own, so that the main one can block on the user's output. Each operation
may be asked for again by the next gateway, and then has no second effect.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import errno
import posix
import time

from . import (
    CATCH_SIGNALS,
    CHILD_ENDED,
    INPUT,
    OPEN,
    RAW_TERMINAL,
    RUN_CHILD,
    RUN_ONCE,
    SIGNAL_CHILD,
    SIGNALLED,
    TERMINAL_SIZE,
    WANT_INPUT,
    Client,
    read_some,
    write_all,
)

_INPUT_BYTES = 1 << 20
_BUSY_BYTES = 4096
_STUCK_SECONDS = 2


class Terminal:
    """The terminal on standard input, if there is one."""

    def __init__(self) -> None:
        self._saved: list[int | list[bytes | int]] | None = None

    @staticmethod
    def foreground() -> int | None:
        try:
            return posix.tcgetpgrp(0)
        except OSError:
            return None

    @staticmethod
    def give_to(group: int) -> None:
        mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, [_signal.SIGTTOU])
        try:
            posix.tcsetpgrp(0, group)
        except OSError:
            return  # it has hung up
        finally:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)

    def make_raw(self) -> None:
        if self._saved is None and posix.isatty(0):
            import termios
            import tty

            self._saved = termios.tcgetattr(0)
            tty.setraw(0, termios.TCSANOW)

    def restore(self) -> None:
        if self._saved and posix.isatty(0):
            import termios

            termios.tcsetattr(0, termios.TCSANOW, self._saved)


class Input:
    """Reads a piece at a time, and keeps it until the next is wanted."""

    def __init__(self, client: Client, descriptor: int) -> None:
        self._client = client
        self._descriptor = descriptor
        self._held: tuple[int, bytes] | None = None
        self._wanted = _thread.allocate_lock()
        self._wanted.acquire()
        _thread.start_new_thread(self._run, ())

    def want(self, offset: int) -> None:
        held = self._held
        if held and held[0] >= offset:
            self._client.send(INPUT, *held)
        elif held:
            self._held = None
            self._wanted.release()

    def _run(self) -> None:
        # Reading a terminal from the background then fails, instead of stopping the process.
        _signal.pthread_sigmask(_signal.SIG_BLOCK, [_signal.SIGTTIN])
        offset = 0
        while True:
            self._held = held = (offset, self._gather())
            self._client.send(INPUT, *held)
            offset += len(held[1])
            self._wanted.acquire()

    def _gather(self) -> bytes:
        """Each piece costs a round trip to the nodes, so a busy pipe's are joined."""
        pieces = [self._read()]
        while len(pieces[-1]) >= _BUSY_BYTES and sum(map(len, pieces)) < _INPUT_BYTES:
            import select

            if not select.select([self._descriptor], [], [], 0.005)[0]:
                break
            pieces.append(self._read())
        return b"".join(pieces)

    def _read(self) -> bytes:
        while True:
            try:
                return read_some(self._descriptor, _INPUT_BYTES)
            except OSError as error:
                if error.errno != errno.EIO or Terminal.foreground() is None:
                    return b""
                time.sleep(0.2)


def _variables(environment: bytes) -> dict[bytes, bytes]:
    entries = (entry.partition(b"=") for entry in environment.split(b"\0"))
    return {name: value for name, _, value in entries if name}


class Child:
    """salloc's command. On a terminal it becomes the foreground job."""

    def __init__(self, client: Client, fields: list[bytes], mask: set[int]) -> None:
        environment, directory, *arguments = fields
        self._client = client
        self._job_control = Terminal.foreground() == posix.getpgrp()
        self.status: int | None = None
        self._pid = posix.fork()
        if not self._pid:
            try:
                self._take_terminal()
                _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)
                self._execute(environment, directory, arguments)
            finally:
                posix._exit(1)
        _thread.start_new_thread(self._wait, ())

    def signal(self, number: int) -> None:
        if self.status is None:
            posix.kill(-self._pid if self._job_control else self._pid, number)

    @staticmethod
    def _execute(environment: bytes, directory: bytes, arguments: list[bytes]) -> None:
        variables = _variables(environment)
        name = arguments[0]
        folders = [*variables.get(b"PATH", b"/bin:/usr/bin").split(b":"), b"."]
        paths = [name] if b"/" in name else [b"%s/%s" % (folder or b".", name) for folder in folders]
        problem = b'_fork_command: Unable to find command "%s"' % name
        try:
            if directory:
                posix.chdir(directory)
        except OSError as error:
            paths, problem = [], b"chdir(%s): %s" % (directory, str(error.strerror).encode())
        for path in paths:
            try:
                posix.execve(path, arguments, variables)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                problem = b'Unable to exec command "%s": %s' % (name, str(error.strerror).encode())
        write_all(2, b"salloc: error: %s\n" % problem)

    def _take_terminal(self) -> None:
        if self._job_control:
            posix.setpgid(0, 0)
            Terminal.give_to(posix.getpid())

    def _wait(self) -> None:
        while True:
            _, status = posix.waitpid(self._pid, posix.WUNTRACED if self._job_control else 0)
            stopped = posix.WIFSTOPPED(status)
            if self._job_control and (Terminal.foreground() == self._pid or not stopped):
                Terminal.give_to(posix.getpgrp())
            if not stopped:
                break
            # Stop with it, so that the user's shell takes over, and go on together after `fg` or `bg`.
            _signal.raise_signal(_signal.SIGTSTP)
            if Terminal.foreground() == posix.getpgrp():
                Terminal.give_to(self._pid)
            self.signal(_signal.SIGCONT)
        self.status = status
        self._client.send(CHILD_ENDED, status)


class Interactive:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.terminal = Terminal()
        self._mask: set[int] | None = None
        self._input: Input | None = None
        self._child: Child | None = None
        self._exit_codes: dict[bytes, int] = {}

    def perform(self, kind: int, fields: list[bytes]) -> bytes:
        client = self._client
        if kind == CATCH_SIGNALS:
            self._catch({int(field) for field in fields})
        elif kind == OPEN:
            if int(fields[0]) not in client.streams:
                client.streams[int(fields[0])] = posix.open(fields[1], int(fields[2]), 0o666)
            facts = posix.fstat(client.streams[int(fields[0])])
            return b"%d %d %d" % (facts.st_size, facts.st_mode, facts.st_mtime)
        elif kind == WANT_INPUT:
            if self._input:
                self._input.want(int(fields[1]))
            else:
                self._input = Input(client, client.streams[int(fields[0])])
        elif kind == TERMINAL_SIZE:
            columns, rows = posix.get_terminal_size(0)
            return b"%d %d" % (rows, columns)
        elif kind == RAW_TERMINAL:
            self.terminal.make_raw()
        elif kind == RUN_CHILD:
            if self._child is None:
                self._child = Child(client, fields, self._mask or set())
            elif self._child.status is not None:
                client.send(CHILD_ENDED, self._child.status)
        elif kind == RUN_ONCE:
            return b"%d" % self._run_once(*fields)
        elif kind == SIGNAL_CHILD:
            if self._child:
                self._child.signal(int(fields[0]))
        else:
            raise OSError(errno.ENOSYS, "the gateway is newer than this command")
        return b""

    def _run_once(self, key: bytes, environment: bytes, *arguments: bytes) -> int:
        if key not in self._exit_codes:
            self.terminal.restore()
            ignored = _signal.SIGPIPE, _signal.SIGXFSZ
            pid = posix.posix_spawn(
                arguments[0], arguments, _variables(environment), setsigmask=(), setsigdef=ignored
            )
            code = posix.waitstatus_to_exitcode(posix.waitpid(pid, 0)[1])
            self._exit_codes[key] = code if code >= 0 else 128 - code
        return self._exit_codes[key]

    def _catch(self, signals: set[int]) -> None:
        if self._mask is None:
            if _signal.getsignal(_signal.SIGHUP) == _signal.SIG_IGN:
                signals.discard(_signal.SIGHUP)  # under nohup
            _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)
            self._mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, signals)
            _thread.start_new_thread(self._relay, (signals,))

    def _relay(self, signals: set[int]) -> None:
        interrupted = -1.0
        while True:
            number = _signal.sigwait(signals)
            insistent = number in (_signal.SIGTERM, _signal.SIGHUP, _signal.SIGQUIT)
            if number == _signal.SIGINT:
                insistent, interrupted = time.monotonic() - interrupted < 1, time.monotonic()
            if insistent:
                _thread.start_new_thread(self._die_if_stuck, (number,))
            _thread.start_new_thread(self._deliver, (number,))

    def _deliver(self, number: int) -> None:
        while not self._client.connection:
            time.sleep(0.05)
        self._client.send(SIGNALLED, number)

    def _die_if_stuck(self, number: int) -> None:
        """Neither a missing gateway nor output that nobody reads may make the process unkillable."""
        writes = self._client.writes
        time.sleep(_STUCK_SECONDS)
        if self._client.writes == writes and (writes % 2 or not self._client.connection):
            self.terminal.restore()
            posix._exit(128 + number)
