"""Process 1: it reaps orphans and restarts daemons, so that a daemon's crash does not end the pod's jobs."""

import argparse
import logging
import os
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress

import msgspec

from batchyard.model.kubernetes import DAEMON_USER, Kubernetes
from batchyard_operator.pod import access, layout, setup
from batchyard_operator.pod.accounts import Accounts, make_homes
from batchyard_operator.pod.daemons import Daemon, daemons

log = logging.getLogger(__name__)
_SIGNALS = {signal.SIGCHLD, signal.SIGTERM}
_LOOK_SECONDS = 1.0
_LONGEST_PAUSE_SECONDS = 10.0
_STOP_SECONDS = 5.0
_HOMES_SECONDS = 10.0
_INHERITED = ("PATH", "TZ", "LANG")


class Child:
    def __init__(self, daemon: Daemon) -> None:
        self.daemon = daemon
        self.process: subprocess.Popen[bytes] | None = None
        self.due = self._started = self._pause = 0.0

    def start(self) -> None:
        user = None if self.daemon.privileged else DAEMON_USER.uid
        inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        self._started = time.monotonic()
        if self.daemon.prepare:
            try:
                self.daemon.prepare()
            except OSError as error:  # the pod's jobs and logins go on
                log.error("cannot set up %s: %s", self.daemon.name, error)
                self.due = self._started + _LONGEST_PAUSE_SECONDS
                return
        self.process = subprocess.Popen(
            self.daemon.command,
            stdin=subprocess.DEVNULL,
            cwd="/",
            env=inherited | self.daemon.environment,
            user=user,
            group=user,
            extra_groups=[],
            start_new_session=True,
        )

    def signal(self, number: int) -> None:
        if self.process:
            os.kill(self.process.pid, number)

    def ended(self, status: int) -> None:
        assert self.process
        self.process.returncode = os.waitstatus_to_exitcode(status)
        log.warning("%s ended with status %d", self.daemon.name, self.process.returncode)
        now, self.process = time.monotonic(), None
        settled = now - self._started > _LONGEST_PAUSE_SECONDS
        self._pause = 0 if settled else min(max(2 * self._pause, 0.25), _LONGEST_PAUSE_SECONDS)
        self.due = now + self._pause


class Pod:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._accounts = Accounts(layout.SETTINGS.parent)
        self._declared = b""
        self._keys = _keys()
        self._children = [Child(daemon) for daemon in daemons(options)]
        self._inbox, self._bell = socket.socketpair()
        self._bell.setblocking(False)
        self._stopping = False

    def run(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # nothing is running yet
        setup.prepare(self._options.role)
        self._follow_accounts(_HOMES_SECONDS)
        if self._options.dns_name:
            setup.await_own_name(self._options.dns_name)
        signal.set_wakeup_fd(self._bell.fileno(), warn_on_full_buffer=False)
        for number in _SIGNALS:
            signal.signal(number, self._note)
        while not self._stopping or (self._options.role == "node" and _is_vacating()):
            for child in self._children:
                if not child.process and child.due <= time.monotonic():
                    child.start()
            restarts = (child.due - time.monotonic() for child in self._children if not child.process)
            self._wait(min([0.2 if self._stopping else _LOOK_SECONDS, *restarts]))
            self._follow_accounts(0)
            self._follow_keys()
        self._signal_all()
        deadline = time.monotonic() + _STOP_SECONDS
        while any(child.process for child in self._children) and time.monotonic() < deadline:
            self._wait(0.1)

    def _note(self, number: int, _frame: object) -> None:
        self._stopping |= number == signal.SIGTERM

    def _signal_all(self) -> None:
        for child in self._children:
            child.signal(signal.SIGTERM)

    def _wait(self, seconds: float) -> None:
        self._inbox.settimeout(max(seconds, 0.001))
        with suppress(TimeoutError):
            self._inbox.recv(4096)
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                for child in self._children:
                    if child.process and child.process.pid == ended[0]:
                        child.ended(ended[1])

    def _follow_accounts(self, patience: float) -> None:
        try:
            if (declared := layout.ACCOUNTS.read_bytes()) == self._declared:
                return
            self._declared, settings = declared, msgspec.json.decode(declared, type=Kubernetes)
            self._accounts.declare(settings)
            if self._options.sshd:
                access.declare_keys(settings)
        except (OSError, msgspec.DecodeError) as error:
            log.error("cannot declare the cluster's users: %s", error)
            return
        # A shared home may hang.
        maker = threading.Thread(target=make_homes, args=(settings, layout.HOMES), daemon=True)
        maker.start()
        maker.join(patience)

    def _follow_keys(self) -> None:
        """Daemons take up a renewed certificate, but read keys and the store's URL only at their start."""
        with suppress(OSError):
            if (keys := _keys()) != self._keys:
                log.warning("a key or the store's URL has changed; restarting the daemons")
                for child, daemon in zip(self._children, daemons(self._options), strict=True):
                    child.daemon = daemon
                self._keys = keys
                self._signal_all()


def _keys() -> list[bytes]:
    files = sorted(layout.PRIVATE.glob("*/[!.]*"))
    return [path.read_bytes() for path in files if path.name != "tls.crt"]


def _is_vacating() -> bool:
    """Whether the node has jobs, and a dispatcher to stop and requeue them at the operator's word."""
    address = os.environ["BATCHYARD_POD_IP"], layout.METRICS_PORTS["containers"]
    try:
        with socket.create_connection(address, timeout=5) as connection:
            connection.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
            lines = connection.makefile("rb").read().splitlines()
    except OSError:
        return False
    return b"batchyard_node_linked 1.0" in lines and b"batchyard_node_jobs 0.0" not in lines


def main() -> None:
    parser = argparse.ArgumentParser(description="Process 1 of a pod that the Batchyard operator has made.")
    parser.add_argument("role", choices=layout.DAEMONS)
    parser.add_argument("--dispatcher", required=True, metavar="HOST:PORT")
    parser.add_argument("--profiles", help="the merger's folder")
    parser.add_argument("--node", help="the node's name")
    parser.add_argument("--dns-name", help="wait until this resolves to the pod")
    parser.add_argument("--reserved-cpus", type=int, default=0, help="CPUs that no other pod is promised")
    parser.add_argument("--sshd", action="store_true", help="run the image's sshd")
    parser.add_argument("--sssd", action="store_true", help="run the image's SSSD")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    options = parser.parse_args()
    access.check_image(options)
    Pod(options).run()


if __name__ == "__main__":
    main()
