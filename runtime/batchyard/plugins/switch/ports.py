"""Gives each step TCP ports that no other step on its hosts has, and a place for its tasks to meet."""

import os
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Annotated

import msgspec

from batchyard.model import indexes
from batchyard.model.job import Job
from batchyard.model.record import Record
from batchyard.model.section import Section
from batchyard.model.step import Step
from batchyard.plugins.switch.envelope import unwrap
from batchyard.plugins.switch.interface import (
    Environment,
    JobOnNode,
    NodeStep,
    Options,
    SwitchPlugin,
    TaskPlace,
    read_options,
)
from batchyard.plugins.switch.pools import Pool, StepLeases, mask

_RESTING_PART = 8
"""The ports freed last, an eighth of all or more, are used only if no other is free."""
_OPEN_MPI_FOLDERS = [
    b"OMPI_MCA_%s_backing_directory" % part for part in (b"btl_vader", b"osc_sm", b"osc_rdma")
]
"""Open MPI names its shared memory by host and local rank, so two nodes of one host would corrupt it."""


class _Settings(Section, frozen=True):
    # Clear of Linux's ephemeral ports, Kubernetes' node ports, licence servers (27000), and the ports that
    # Ray, Lightning, torchrun and JAX choose for themselves.
    ports: str | int = "25000-26999,27100-29399"
    ports_per_step: Annotated[int, msgspec.Meta(ge=1)] = 2


class _Lease(Record, frozen=True):
    ports: tuple[int, ...]
    hosts: tuple[str, ...]
    master: str

    @property
    def ranges(self) -> str:
        return ",".join(str(a) if a == b else f"{a}-{b}" for a, b, _ in indexes.collect(self.ports))


class Ports(SwitchPlugin):
    id = 110

    def __init__(self, options: Options) -> None:
        settings = read_options(options, _Settings)
        self._pool = Pool(settings.ports, "ports", least=1024)
        self._per_step = settings.ports_per_step
        if "portsPerStep" in options and self._per_step > self._pool.size:
            raise ValueError(f"`portsPerStep` is {self._per_step}, but `ports` has only {self._pool.size}")
        self._per_step = min(self._per_step, self._pool.size)
        # Clusters that share a machine know nothing of each other, so each begins somewhere else.
        members = [port for port, bit in enumerate(f"{self._pool.members:b}"[::-1]) if bit == "1"]
        self._pool.cursor = members[int.from_bytes(os.urandom(4)) % len(members)]
        self._leases: StepLeases[_Lease] = StepLeases()
        self._taken: dict[str, int] = {}
        self._just_freed = self._freed_before = 0

    def save(self) -> bytes:
        return b"%d" % self._pool.cursor

    def restore(self, state: bytes) -> None:
        self._pool.cursor = int(state)

    def recover_step(self, job: Job, step: Step, data: bytes) -> None:
        self._hold(step, step.busy_nodes, msgspec.msgpack.decode(data, type=_Lease))

    def begin_steps(self, job: Job) -> None:
        self._leases.begin(job)

    def start_step(self, job: Job, step: Step, hosts: Mapping[str, str]) -> bytes:
        machines = tuple(dict.fromkeys(_machine(hosts[share.node]) for share in step.shares))
        taken = 0
        for machine in machines:
            taken |= self._taken.get(machine, 0)
        count = step.spec.reserved_ports or self._per_step
        resting = taken | self._just_freed | self._freed_before
        ports = self._pool.take(count, resting if self._pool.free(resting) >= count else taken)
        first = next(share.node for share in step.shares if 0 in share.ranks)
        lease = _Lease(tuple(sorted(ports)), machines, hosts[first])
        self._hold(step, step.nodes, lease)
        return msgspec.msgpack.encode(lease)

    def end_step(self, job: Job, step: Step, nodes: Sequence[str]) -> None:
        self._release(self._leases.leave(step, nodes))

    def end_steps(self, job: Job) -> None:
        self._release(self._leases.end(job))

    def _hold(self, step: Step, nodes: Sequence[str], lease: _Lease) -> None:
        self._leases.add(step, nodes, lease)
        ports = mask(lease.ports)
        for host in lease.hosts:
            self._taken[host] = self._taken.get(host, 0) | ports

    def _release(self, leases: list[_Lease]) -> None:
        for lease in leases:
            ports = mask(lease.ports)
            for host in lease.hosts:
                if rest := self._taken.pop(host, 0) & ~ports:
                    self._taken[host] = rest
            self._just_freed |= ports
            if self._just_freed.bit_count() * _RESTING_PART >= self._pool.size:
                self._just_freed, self._freed_before = 0, self._just_freed

    def node_step(self, place: JobOnNode, step: Step, data: bytes) -> NodeStep:
        return _PortsStep(step, msgspec.msgpack.decode(data, type=_Lease)) if data else NodeStep()


def reserved_ports(step: Step) -> str:
    """For reports: the step's ports as ranges, or nothing if this plugin did not serve it."""
    data = unwrap(step.switch_data, (Ports.id,)).get(Ports.id)
    return msgspec.msgpack.decode(data, type=_Lease).ranges if data else ""


class _PortsStep(NodeStep):
    def __init__(self, step: Step, lease: _Lease) -> None:
        self._alone = len(step.shares) == 1
        self._shares_a_host = len(lease.hosts) < len(step.shares)
        self._lease = lease
        self._master_port = lease.ports[0]
        self._ranges = lease.ranges.encode()

    def initialise(self) -> None:
        # Several nodes could not agree on what they found.
        if self._alone:
            self._master_port = next(filter(_unused, self._lease.ports), self._master_port)

    def attach(self, environment: Environment, task: TaskPlace) -> None:
        environment[b"SLURM_STEP_RESV_PORTS"] = self._ranges
        # submitit sets these two itself, and fails if it finds them set.
        wanted = b"SUBMITIT_EXECUTOR" not in environment
        _offer(environment, b"MASTER_ADDR", self._lease.master.encode() if wanted else None)
        _offer(environment, b"MASTER_PORT", b"%d" % self._master_port if wanted else None)
        if self._shares_a_host and b"TMPDIR" in environment:
            for name in _OPEN_MPI_FOLDERS:
                _offer(environment, name, environment[b"TMPDIR"])


def _machine(address: str) -> str:
    """A server on a wildcard address takes its port on every loopback address."""
    return "localhost" if address == "::1" or address.startswith("127.") else address


def _unused(port: int) -> bool:
    with suppress(OSError), socket.socket() as probe:
        probe.bind(("", port))
        return True
    return False


def _offer(environment: Environment, name: bytes, value: bytes | None) -> None:
    """Leaves the user's value alone. A twin variable tells it from one that an enclosing step was given."""
    twin = b"BATCHYARD_" + name
    if environment.get(name) in (environment.pop(twin, None), None, b""):
        environment.pop(name, None)
        if value is not None:
            environment[name] = environment[twin] = value
