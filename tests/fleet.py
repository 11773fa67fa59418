"""A real dispatcher and gateway, with simulated nodes on real connections. Jobs run until told to end."""

import asyncio
import contextlib
import resource
import subprocess
import tempfile
import time
from pathlib import Path

import msgspec

from batchyard.cli.components import commands
from batchyard.cli.folder import ClusterFolder
from batchyard.cli.processes import DISPATCHER, GATEWAY
from batchyard.gateway import typed
from batchyard.gateway.install import install_commands
from batchyard.model.manifest_reader import read_manifest
from batchyard.model.node import Address
from batchyard.model.step import BATCH_STEP
from batchyard.transport import orders
from batchyard.transport.authority import Authority
from batchyard.transport.link import Patience, connect
from batchyard.transport.requests import GetCluster
from batchyard.transport.tls import Credentials, Role


class SimulatedNode:
    decoder = msgspec.msgpack.Decoder(orders.ToNode)

    def __init__(self, fleet, name):
        self.fleet, self.name = fleet, name
        self.credentials = Credentials(fleet.authority.credentials(Role.NODE, name))
        self.held = {}
        """The steps of each job and attempt, and what has been said about it."""
        self.link = self.beating = None

    async def run(self):
        patience = Patience()
        while True:
            self.gone = asyncio.Event()
            with contextlib.suppress(OSError):
                address = Address.parse(self.fleet.folder.address.read_text())
                async with self.fleet.connecting:
                    await connect(
                        address, self.credentials, "orders", lambda peer: True, self.greet, patience
                    )
                await self.gone.wait()
            await asyncio.sleep(0.5)

    def greet(self, link):
        self.link, self.taken = link, 0
        jobs = tuple(orders.HeldJob(*key, tuple(steps)) for key, (steps, _) in self.held.items())
        reports = tuple(report for _, said in self.held.values() for report in said)
        link.send(orders.Register("spool/1", Address(self.name, 1), 0, jobs, reports))
        return self

    def closed(self):
        self.gone.set()
        if self.beating:
            self.beating.cancel()
            self.beating = None

    def beat(self, interval):
        self.link.send(orders.Heartbeat(time.monotonic()))
        self.beating = asyncio.get_running_loop().call_later(interval, self.beat, interval)

    def received(self, message):
        match message:
            case orders.Welcome() | orders.Lease() | orders.Refused():
                return
            case orders.Configure() if not self.beating:
                self.beat(message.timeouts.heartbeat)
            case orders.StartJob(job):
                self.held.setdefault((job.id, job.attempt), (set(), []))
                if job.allocation[0].node == self.name:
                    self.fleet.running[job.id] = job
                    self.fleet.started.set()
            case orders.StartStep(step):
                self.held[step.job, step.attempt][0].add(step.id)
            case orders.EndJob(job, attempt):
                self.fleet.running.pop(job, None)
                self.report(orders.JobEnded(job, attempt))
            case orders.Forget(job, attempt, None):
                self.held.pop((job, attempt), None)
        self.taken += 1
        self.link.send(orders.Received(self.taken))

    def report(self, report):
        if held := self.held.get((report.job, report.attempt)):
            held[1].append(report)
        self.link.send(report)


class Fleet:
    def __init__(self, folder, spec, at_once):
        self.connecting = asyncio.Semaphore(at_once) if at_once else contextlib.nullcontext()
        document = {
            "apiVersion": "batchyard.dev/v1alpha1",
            "kind": "BatchCluster",
            "metadata": {"name": "fleet"},
        }
        text = msgspec.json.encode(document | {"spec": spec})
        self.manifest, self.folder = read_manifest(text), ClusterFolder(folder)
        self.folder.prepare()
        self.folder.manifest.write_bytes(text)
        self.authority = Authority.in_folder(self.folder.tls / "authority")
        self.authority.issue(self.folder.credentials(DISPATCHER), Role.DISPATCHER, DISPATCHER)
        self.authority.issue(self.folder.credentials(GATEWAY), Role.ADMIN, GATEWAY)
        install_commands(self.folder.commands, self.folder.socket)
        self.processes, self.running, self.started = {}, {}, asyncio.Event()
        names = [name for each in self.manifest.spec.node_sets for name in each.node_names]
        self.nodes = {name: SimulatedNode(self, name) for name in names}

    def start(self, daemon):
        with self.folder.log(daemon).open("a") as log:
            command = commands(self.folder, self.manifest)[daemon]
            self.processes[daemon] = subprocess.Popen(command, cwd=self.folder.path, stdout=log, stderr=log)

    def kill(self, daemon):
        self.processes[daemon].kill()
        self.processes[daemon].wait()

    async def call(self, request):
        return await asyncio.to_thread(typed.call, self.folder.socket, request)

    async def until_linked(self):
        while not all(node.responding for node in (await self.call(GetCluster())).nodes):
            await asyncio.sleep(0.2)

    def finish(self, id):
        job = self.running.pop(id)
        self.nodes[job.nodes[0]].report(orders.StepEnded(id, job.attempt, BATCH_STEP, int(time.time())))
        for name in job.nodes:
            self.nodes[name].report(orders.JobEnded(id, job.attempt))


@contextlib.asynccontextmanager
async def fleet(spec, at_once=None):
    """The nodes begin to connect together: all of them, or `at_once` at a time."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with tempfile.TemporaryDirectory(prefix="batchyard-fleet-") as folder:
        made, links = Fleet(Path(folder), spec, at_once), []
        try:
            made.start(DISPATCHER)
            made.start(GATEWAY)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
            while not (made.folder.socket.exists() and made.folder.address.exists()):
                assert all(each.poll() is None for each in made.processes.values()), "a daemon has exited"
                await asyncio.sleep(0.05)
            links = [asyncio.create_task(node.run()) for node in made.nodes.values()]
            yield made
        finally:
            for link in links:
                link.cancel()
            for daemon in made.processes:
                made.kill(daemon)
