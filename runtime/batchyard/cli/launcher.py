"""Brings a cluster up on this machine, changes it, and brings it down."""

import math
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from batchyard.cli import components, processes
from batchyard.cli.errors import LaunchError
from batchyard.cli.folder import ClusterFolder
from batchyard.cli.processes import DISPATCHER, GATEWAY, PROFILES, SUPERVISOR, PidFile
from batchyard.cli.this_machine import describe_this_machine
from batchyard.gateway.install import install_commands
from batchyard.gateway.typed import call
from batchyard.model.errors import RequestError
from batchyard.model.limits import MAX_MANIFEST_BYTES
from batchyard.model.manifest import BatchCluster
from batchyard.model.manifest_reader import ManifestError, read_manifest
from batchyard.transport.files import replace_file
from batchyard.transport.requests import GetCluster, Reconfigure
from batchyard.transport.tls import AUTHORITY_FILE, Role

MAX_LOCAL_NODES = 256
_START_SECONDS = 120
_SILENT_WAIT_SECONDS = 3


def load_manifest(path: Path) -> bytes:
    with path.open("rb") as file:
        text = file.read(MAX_MANIFEST_BYTES + 1)
    try:
        count = len(components.node_cpus(read_manifest(text)))
    except ManifestError as error:
        raise LaunchError(f"{path}: {error}") from None
    if count > MAX_LOCAL_NODES:
        raise LaunchError(f"{path}: one machine runs at most {MAX_LOCAL_NODES} nodes, not {count}")
    return text


class Launcher:
    def __init__(self, folder: ClusterFolder) -> None:
        self._folder = folder
        self._supervisor = PidFile(folder.run, SUPERVISOR)
        self.child: subprocess.Popen[bytes] | None = None
        """The supervisor, if it was started from here."""

    def up(self, text: bytes | None, *, detach: bool) -> BatchCluster:
        """Starts the cluster, or applies the manifest to it. A failure leaves things as they were."""
        folder = self._folder
        folder.prepare()
        with folder.locked():
            previous = folder.manifest.read_bytes() if folder.manifest.exists() else None
            text = text or (describe_this_machine() if previous is None else load_manifest(folder.manifest))
            manifest = read_manifest(text)
            self._issue_certificates(manifest)
            self._forget_failures()
            running = self._supervisor.live_pid()
            if text != previous:
                replace_file(folder.manifest, text, durable=True)
            try:
                if running:
                    self._reconfigure()
                else:
                    install_commands(folder.commands, folder.socket)
                    self._start_supervisor(detach=detach)
                self._await_nodes(manifest)
            except BaseException:
                self._undo(previous, running=bool(running))
                raise
        return manifest

    def down(self) -> bool:
        """False if it was down already."""
        if not self._folder.founded:
            return False
        self._folder.refuse_tampering()
        with self._folder.locked():
            if not PidFile.all_in(self._folder.run):
                return False
            self._forget_failures()
            if not self._supervisor.live_pid():
                # Only working daemons can end the jobs that a killed supervisor left, and record that.
                self._start_supervisor(detach=True)
                with suppress(LaunchError):
                    self._await_nodes(read_manifest(self._folder.manifest.read_bytes()))
            self._stop_supervisor()
            if self._folder.failure(SUPERVISOR).exists():
                raise LaunchError(f"the cluster is down, but {self._folder.failure(SUPERVISOR).read_text()}")
        return True

    def _issue_certificates(self, manifest: BatchCluster) -> None:
        roles = dict.fromkeys(components.node_cpus(manifest), Role.NODE)
        for name, role in (
            roles | {DISPATCHER: Role.DISPATCHER, GATEWAY: Role.ADMIN, PROFILES: Role.ADMIN}
        ).items():
            if not (self._folder.credentials(name) / AUTHORITY_FILE).exists():
                from batchyard.transport.authority import Authority  # slow, and seldom needed

                authority = Authority.in_folder(self._folder.tls / "authority")
                authority.issue(self._folder.credentials(name), role, name)

    def _forget_failures(self) -> None:
        for path in self._folder.logs.glob("*.failure"):
            path.unlink()

    def _start_supervisor(self, *, detach: bool) -> None:
        def in_child() -> None:
            # A request that comes while it still imports must wait for it, not kill it.
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP, signal.SIGTERM})
            self._supervisor.claim()
            if not detach:
                processes.end_with_parent()

        # The daemons of a supervisor that was killed make way for new ones. Their jobs go on.
        processes.stop(PidFile.all_in(self._folder.run))
        with self._folder.log(SUPERVISOR).open("ab") as output:
            self.child = subprocess.Popen(
                processes.module_command("cli.supervisor", self._folder.path),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=in_child,
            )

    def _stop_supervisor(self) -> None:
        self._supervisor.signal(signal.SIGTERM)
        self._supervisor.signal(signal.SIGCONT)
        if not processes.wait_until(lambda: not self._supervisor.live_pid(), _SILENT_WAIT_SECONDS):
            print("Waiting for running jobs and daemons to end...", flush=True)
            processes.wait_until(lambda: not self._supervisor.live_pid(), math.inf)
        if self.child:
            self.child.wait()
        # These remain only if the supervisor itself has failed.
        leftovers = PidFile.all_in(self._folder.run)
        processes.stop(leftovers)
        for pid_file in leftovers:
            pid_file.remove()
        self._folder.socket.unlink(missing_ok=True)

    def _reconfigure(self) -> None:
        call(self._folder.socket, Reconfigure())
        self._supervisor.signal(signal.SIGHUP)

    def _await_nodes(self, manifest: BatchCluster) -> None:
        wanted = silent = set(components.node_cpus(manifest))
        deadline = time.monotonic() + _START_SECONDS + len(wanted)
        while time.monotonic() < deadline:
            for failure in sorted(self._folder.logs.glob("*.failure")):
                raise LaunchError(f"{failure.stem}: {failure.read_text()}")
            if not self._supervisor.live_pid():
                raise LaunchError(f"the supervisor has ended; see {self._folder.log(SUPERVISOR)}")
            with suppress(RequestError, TimeoutError):
                cluster = call(self._folder.socket, GetCluster(), timeout=0.5)
                silent = wanted - {node.name for node in cluster.nodes if node.responding}
                if not silent and all(PidFile(self._folder.run, name).live_pid() for name in wanted):
                    return
            time.sleep(0.03)
        raise LaunchError(f"{', '.join(sorted(silent))} did not come up; see {self._folder.logs}")

    def _undo(self, previous: bytes | None, *, running: bool) -> None:
        if not running:
            self._stop_supervisor()
        if previous is None:
            self._folder.manifest.unlink()
        else:
            replace_file(self._folder.manifest, previous, durable=True)
        if running:
            with suppress(RequestError):
                self._reconfigure()
