"""The thin client: sbatch, squeue and the rest, as the user's own process.

It hands its arguments and surroundings to the gateway and does as it is asked. Importing `socket` or `json`
would double a command's cost, so this package uses only modules that are written in C, and nothing of
Batchyard's: `install_commands` copies it beside the commands.

A frame is a 4-byte length, a kind, and fields that each have a 4-byte length. Numbers are decimal text.
A frame takes effect whole or not at all. What must outlive a gateway is kept here, in `Client.memory`.
"""

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import posix
import sys
import time

VERSION = b"1"
PATIENCE_SECONDS = 60
PATIENT = b"patient"
"""With this in its memory, a client waits for the gateway without limit."""

# To the gateway
COMMAND = 1  # version, id, name, directory, umask, session, limits, environment, arguments, (key, value)...
REQUEST = 2  # version, id, a request of transport.requests in MessagePack
RESULT = 3  # errno, data. Answers each frame from WRITE onwards, in order.
SIGNALLED = 4  # signal
INPUT = 5  # offset, data
CHILD_ENDED = 6  # wait status

# From the gateway
REPLY = 16  # the reply to a REQUEST
FAILURE = 17  # its Failure
EXIT = 18  # code, (stream, data)...
REMEMBER = 19  # key, value
WRITE = 20  # key, value, (stream, data)...
READ_FILE = 21  # limit, path if not standard input
WRITE_FILE = 22  # path, mode, data
CATCH_SIGNALS = 32  # signal...
OPEN = 33  # stream, path, flags
WANT_INPUT = 34  # stream, offset
TERMINAL_SIZE = 35
RAW_TERMINAL = 36
RUN_CHILD = 37  # environment, directory, argument...
SIGNAL_CHILD = 38  # signal
RUN_ONCE = 39  # key, environment, argument...; answers with its exit code

_FAILURE_PREFIXES = {
    "squeue": "slurm_load_jobs error: ",
    "sinfo": "slurm_load_partitions: ",
    "sbatch": "sbatch: error: Batch job submission failed: ",
    "srun": "srun: error: Unable to allocate resources: ",
    "salloc": "salloc: error: Job submit/allocate failed: ",
}
_MAX_SOCKET_PATH = 107
_SECONDS_AFTER_SIGTERM = 5


def pack(kind: int, *fields: bytes | int) -> list[bytes]:
    """A frame in pieces, so that large fields need not be copied."""
    pieces = [b""]
    size = 1
    for field in fields:
        data = b"%d" % field if isinstance(field, int) else field
        pieces += (len(data).to_bytes(4), data)
        size += 4 + len(data)
    pieces[0] = size.to_bytes(4) + kind.to_bytes()
    return pieces


def unpack(body: memoryview) -> tuple[int, list[memoryview]]:
    fields = []
    start = 1
    while start < len(body):
        end = start + 4 + int.from_bytes(body[start : start + 4])
        fields.append(body[start + 4 : end])
        start = end
    if start != len(body):
        raise ValueError("a field runs past the end of its frame")
    return body[0], fields


def connect(path: bytes) -> _socket.socket:
    connection = _socket.socket(_socket.AF_UNIX)
    try:
        if len(path) <= _MAX_SOCKET_PATH:
            connection.connect(path)
        else:
            handle = posix.open(path, posix.O_PATH)
            try:
                connection.connect(f"/proc/self/fd/{handle}")
            finally:
                posix.close(handle)
    except OSError:
        connection.close()
        raise
    return connection


def send(connection: _socket.socket, frame: list[bytes]) -> None:
    """A failure is left for `receive` to find, since the gateway may have said why before it closed."""
    try:
        connection.sendall(b"".join(frame), _socket.MSG_NOSIGNAL)
    except ConnectionError:
        return


def receive(connection: _socket.socket) -> tuple[int, list[memoryview]]:
    return unpack(memoryview(_receive(connection, int.from_bytes(_receive(connection, 4)))))


def _receive(connection: _socket.socket, size: int) -> bytes:
    pieces = []
    while size:
        pieces.append(connection.recv(size, _socket.MSG_WAITALL))
        if not pieces[-1]:
            raise ConnectionResetError("the gateway closed the connection")
        size -= len(pieces[-1])
    return b"".join(pieces)


class Retry:
    """Paces the attempts to reach a gateway that is restarting."""

    def __init__(self) -> None:
        self._first = self._last = 0.0

    def wait(self, error: OSError, patient: bool) -> bool:
        """False where it is no use. A missing socket means that the cluster is down."""
        now = time.monotonic()
        if not self._first or now - self._last > 5:
            self._first = now
        self._last = now
        waited = now - self._first
        if not isinstance(error, (ConnectionError, BlockingIOError)):
            return False
        if waited > PATIENCE_SECONDS and not patient:
            return False
        time.sleep(min(0.01 + waited / 20, 0.5))
        return True


def wait_until_ready(descriptor: int, *, writing: bool) -> None:
    """For a stream that another program has left non-blocking."""
    import select

    poll = select.poll()
    poll.register(descriptor, select.POLLOUT if writing else select.POLLIN)
    poll.poll()


def read_some(descriptor: int, size: int) -> bytes:
    while True:
        try:
            return posix.read(descriptor, size)
        except BlockingIOError:
            wait_until_ready(descriptor, writing=False)


def write_all(descriptor: int, data: memoryview | bytes) -> None:
    while data:
        try:
            data = data[posix.write(descriptor, data) :]
        except BlockingIOError:
            wait_until_ready(descriptor, writing=True)


def _read(path: bytes | None, limit: int = 1 << 40) -> bytes:
    descriptor = 0 if path is None else posix.open(path, posix.O_RDONLY)
    pieces = []
    try:
        while limit > 0 and (piece := read_some(descriptor, min(limit, 1 << 16))):
            pieces.append(piece)
            limit -= len(piece)
    finally:
        if path is not None:
            posix.close(descriptor)
    return b"".join(pieces)


def _replace(path: bytes, mode: int, data: memoryview) -> None:
    draft = b"%s.%d" % (path, posix.getpid())
    descriptor = posix.open(draft, posix.O_WRONLY | posix.O_CREAT | posix.O_EXCL, mode)
    try:
        posix.fchmod(descriptor, mode)
        write_all(descriptor, data)
        posix.rename(draft, path)
    except OSError:
        posix.unlink(draft)
        raise
    finally:
        posix.close(descriptor)


class Client:
    def __init__(self, command: str) -> None:
        self.command = command
        self.memory: dict[bytes, bytes] = {}
        self.streams = {0: 0, 1: 1, 2: 2}
        self.connection: _socket.socket | None = None
        self.writes = 0
        """Odd during a write."""
        self._sending = _thread.allocate_lock()
        self._files: dict[bytes | None, bytes] = {}
        self._interactive: Interactive | None = None

    def run(self, socket: bytes) -> None:
        greeting = self._greeting()
        retry = Retry()
        reached = False
        while True:
            try:
                connection = connect(socket)
                reached = True
                self._converse(connection, greeting)
            except OSError as error:
                if not retry.wait(error, PATIENT in self.memory):
                    self._give_up(socket, error, reached)

    def send(self, kind: int, *fields: bytes | int) -> None:
        """From any thread. Does nothing while there is no gateway."""
        with self._sending:
            if self.connection:
                send(self.connection, pack(kind, *fields))

    def restore_terminal(self) -> None:
        if self._interactive:
            self._interactive.terminal.restore()

    def _greeting(self) -> list[bytes | int]:
        umask = posix.umask(0)
        posix.umask(umask)
        try:
            directory = posix.getcwdb()
        except OSError:
            directory = b""
        encoding = sys.getfilesystemencoding()
        return [
            VERSION,
            posix.urandom(12).hex().encode(),
            self.command.encode(),
            directory,
            umask,
            posix.getsid(0),
            _read(b"/proc/self/limits"),
            _read(b"/proc/self/environ"),  # not posix.environ, in which Python may have set LC_CTYPE
            b"".join([word.encode(encoding, "surrogateescape") + b"\0" for word in sys.argv[1:]]),
        ]

    def _converse(self, connection: _socket.socket, greeting: list[bytes | int]) -> None:
        try:
            send(connection, pack(COMMAND, *greeting, *[x for pair in self.memory.items() for x in pair]))
            self.connection = connection
            while True:
                kind, fields = receive(connection)
                if kind == EXIT:
                    self._exit(int(fields[0]), fields[1:])
                elif kind == REMEMBER:
                    self.memory[bytes(fields[0])] = bytes(fields[1])
                else:
                    try:
                        self.send(RESULT, 0, self._perform(kind, fields))
                    except OSError as error:
                        self.send(RESULT, error.errno or 5, b"")
        finally:
            with self._sending:
                self.connection = None
                connection.close()

    def _perform(self, kind: int, fields: list[memoryview]) -> bytes:
        if kind == WRITE:
            self.memory[bytes(fields[0])] = bytes(fields[1])
            self._write(fields[2:])
        elif kind == READ_FILE:
            # Kept, since a pipe cannot be read again for the next gateway.
            path = bytes(fields[1]) if fields[1:] else None
            if path not in self._files:
                self._files[path] = _read(path, int(fields[0]) + 1)
            return self._files[path]
        elif kind == WRITE_FILE:
            _replace(bytes(fields[0]), int(fields[1]), fields[2])
        else:
            if self._interactive is None:
                from . import interactive

                self._interactive = interactive.Interactive(self)
            return self._interactive.perform(kind, [bytes(field) for field in fields])
        return b""

    def _write(self, fields: list[memoryview]) -> None:
        """One stream's failure does not cost the other its text."""
        failure = None
        self.writes += 1
        for stream, data in zip(fields[::2], fields[1::2], strict=True):
            try:
                write_all(self.streams[int(stream)], data)
            except OSError as error:
                failure = error
        self.writes += 1
        if failure:
            raise failure

    def _exit(self, code: int, output: list[memoryview]) -> None:
        try:
            self.restore_terminal()
            self._write(output)
        finally:
            posix._exit(code)

    def _give_up(self, socket: bytes, error: OSError, reached: bool) -> None:
        prefix = _FAILURE_PREFIXES.get(self.command, f"{self.command}: error: ")
        text = f"{prefix}Unable to contact slurm controller (connect failure)\n"
        text += f"{self.command}: error: {socket.decode(errors='replace')}: {error.strerror or error}\n"
        if reached and self.command == "sbatch":
            text += "sbatch: error: The job may have been queued: check with squeue before trying again\n"
        self._exit(1, [memoryview(b"2"), memoryview(text.encode())])


def _put_off_sigterm() -> None:
    """A job that requeues itself is sent SIGTERM as the answer comes, and submitit needs that answer."""

    def end(*_: object) -> None:
        _signal.signal(_signal.SIGTERM, _signal.SIG_DFL)
        _signal.raise_signal(_signal.SIGTERM)

    def begin_to_end(*_: object) -> None:
        _signal.signal(_signal.SIGTERM, _signal.SIG_IGN)
        _signal.signal(_signal.SIGALRM, end)
        _signal.alarm(_SECONDS_AFTER_SIGTERM)

    if _signal.getsignal(_signal.SIGTERM) == _signal.SIG_DFL:
        _signal.signal(_signal.SIGTERM, begin_to_end)


def main(command: str, socket: bytes) -> None:
    """Never returns."""
    _signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
    _signal.signal(_signal.SIGXFSZ, _signal.SIG_DFL)
    if _signal.getsignal(_signal.SIGINT) is _signal.default_int_handler:
        _signal.signal(_signal.SIGINT, _signal.SIG_DFL)
    if command == "scontrol" and any(
        word.lower().startswith("req") and "=" not in word for word in sys.argv[1:]
    ):
        _put_off_sigterm()
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if stream is None:
            posix.open("/dev/null", posix.O_RDWR)  # or the socket would take the closed stream's number
    Client(command).run(socket)


TYPE_CHECKING = False
if TYPE_CHECKING:
    from .interactive import Interactive
