"""The cluster of a chaos run: real daemons, a network for each node, and store and spools on a small disk.

It must be made in new mount, network and PID namespaces, which `__main__` sees to.
"""

import json
import os
import signal
import struct
import subprocess
import threading
from contextlib import ExitStack
from pathlib import Path

import msgspec

from batchyard.cli.components import commands
from batchyard.cli.folder import ClusterFolder
from batchyard.cli.processes import DISPATCHER, GATEWAY, PROFILES, ROLLUP
from batchyard.gateway.install import install_commands
from batchyard.model.manifest_reader import read_manifest
from batchyard.transport.authority import Authority
from batchyard.transport.tls import Role
from tests.harness import manifest
from tests.postgres import postgres_server

NODES = ("n1", "n2", "n3", "n4")
DAEMONS = (DISPATCHER, GATEWAY, ROLLUP, *NODES)
NODE_TIMEOUT = 6
PORTS = 64
SHEPHERD = "batchyard.containers.shepherd"
_HEAD = "10.0.0.254"


def system(*command):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


def _manifest(scratch):
    partitions = [
        {"name": name, "nodeSets": ["n"], "defaultMemoryPerCpu": "100Mi", "priorityTier": tier} | extra
        for name, tier, extra in (
            ("spare", 0, {}),
            ("main", 1, {"default": True, "preemptMode": "none"}),
            ("urgent", 2, {}),
        )
    ]
    return manifest(
        nodes=len(NODES),
        partitions=partitions,
        preemption={"by": "partition", "mode": "requeue"},
        timeouts={"node": NODE_TIMEOUT, "killWait": 1, "attendance": 20},
        jobs={"maxRequeues": 1000},
        containers={"tmpDir": str(scratch)},
        switch={"options": {"ports": f"25000-{25000 + PORTS - 1}", "portsPerStep": 1}},
    )


class Site(ExitStack):
    """Restarts a daemon that has ended, as any deployment does, and notes those that nobody killed."""

    def __init__(self, root, store):
        super().__init__()
        self.root, self.store = root, store
        self.disk, self.work, self.scratch = root / "disk", root / "work", root / "scratch"
        self.folder = ClusterFolder(root / "cluster")
        self.postgres = None
        self.processes, self.crashes = {}, []
        self._keepers, self._stopping, self._starting = [], False, threading.Lock()

    def start(self):
        self.callback(self._thaw)
        self._make_folders()
        self._make_network()
        system("gcc", "-shared", "-fPIC", "-o", self.root / "clock.so", Path(__file__).with_name("clock.c"))
        text = msgspec.json.encode(_manifest(self.scratch))
        self.folder.manifest.write_bytes(text)
        install_commands(self.folder.commands, self.folder.socket)
        self.database = self.folder.database_url
        if self.store == "postgres":
            self.postgres = self.enter_context(postgres_server(self.disk))
            self.database = self.postgres.new_database()
        authority = Authority.in_folder(self.folder.tls / "authority")
        self.callback(self.stop)
        for name, command in commands(self.folder, read_manifest(text)).items():
            if name != PROFILES:
                role = {DISPATCHER: Role.DISPATCHER, GATEWAY: Role.ADMIN}.get(name, Role.NODE)
                authority.issue(self.folder.credentials(name), role, name)
                self.set_clock(name, 0)
                self._keepers.append(
                    threading.Thread(target=self._keep, args=(name, self._adapt(name, command)))
                )
                self._keepers[-1].start()

    def stop(self):
        with self._starting:
            self._stopping = True
        for name in self.processes:
            self.signal(name, signal.SIGCONT)
            self.signal(name, signal.SIGTERM)
        for keeper in self._keepers:
            keeper.join()

    def signal(self, name, number):
        self.processes[name].send_signal(number)

    def set_clock(self, name, offset):
        descriptor = os.open(self.root / f"clock-{name}", os.O_WRONLY | os.O_CREAT, 0o644)
        os.write(descriptor, struct.pack("q", offset))
        os.close(descriptor)

    def on(self, node):
        """Goes before a command, to run it in that node's network."""
        return ["nsenter", f"--net={self.root}/net-{node}"]

    def at_time_of(self, name):
        """Goes before a command, to give it that daemon's clock."""
        return [
            "env",
            "TZ=UTC",
            f"LD_PRELOAD={self.root}/clock.so",
            f"CLOCK_OFFSET_FILE={self.root}/clock-{name}",
        ]

    def run(self, *command, uid=0):
        return subprocess.run(
            list(map(str, command)),
            cwd=self.work,
            env={"PATH": f"{self.folder.commands}:/usr/bin:/bin", "TZ": "UTC"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            user=uid,
            group=uid,
            extra_groups=[],
        )

    def ask(self, *command):
        result = self.run(*command)
        assert not result.returncode, f"{command}: {result.stderr}"
        return result.stdout

    def cgroups(self):
        """The nodes' own, which hold their jobs'."""
        saved = (json.loads(path.read_text()) for path in self.folder.spool.glob("*/plugins/*/cgroups.json"))
        return {Path(root) for trees in saved for tree in trees for root in tree["roots"].values()}

    def _thaw(self):
        """If the run is cut short, a frozen job would outlive the namespace's SIGKILL."""
        for root in self.cgroups():
            for state in root.rglob("freezer.state"):
                state.write_text("THAWED")

    def _make_folders(self):
        for folder in (self.disk, self.work, self.scratch, self.folder.path):
            folder.mkdir()
        self.work.chmod(0o1777)
        system("mount", "-t", "tmpfs", "-o", "size=400m,mode=755", "chaos", self.disk)
        self.folder.prepare()
        for folder in (self.folder.store, self.folder.spool):
            (self.disk / folder.name).mkdir(folder.stat().st_mode)
            system("mount", "--bind", self.disk / folder.name, folder)

    def _make_network(self):
        system("ip", "link", "set", "lo", "up")
        system("ip", "link", "add", "switch", "up", "type", "bridge")
        system("ip", "address", "add", f"{_HEAD}/24", "dev", "switch")
        for number, node in enumerate(NODES, 1):
            network = self.root / f"net-{node}"
            network.touch()
            system("unshare", f"--net={network}", "true")
            system(
                "ip",
                "link",
                "add",
                node,
                "up",
                "master",
                "switch",
                "type",
                "veth",
                "peer",
                "eth0",
                "netns",
                network,
            )
            for words in ("link set lo up", "link set eth0 up", f"address add 10.0.0.{number}/24 dev eth0"):
                system(*self.on(node), "ip", *words.split())

    def _adapt(self, name, command):
        host = f"10.0.0.{name[1:]}" if name in NODES else _HEAD
        changes = {"--database": self.database, "--listen": f"{host}:0", "--delay": "1"}
        command = [changes.get(before, word) for before, word in zip(["", *command], command, strict=False)]
        return [*self.on(name), *command] if name in NODES else command

    def _keep(self, name, command):
        while True:
            with self._starting, self.folder.log(name).open("a") as log:
                if self._stopping:
                    return
                process = self.processes[name] = subprocess.Popen(
                    [*self.at_time_of(name), *command], cwd=self.folder.path, stdout=log, stderr=log
                )
            if (code := process.wait()) not in (0, -signal.SIGKILL, -signal.SIGTERM):
                self.crashes.append(f"{name} ended with {code}: {self.folder.log(name).read_text()[-300:]}")
