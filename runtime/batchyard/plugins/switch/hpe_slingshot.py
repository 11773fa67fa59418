"""Keeps steps apart on an HPE Slingshot fabric: each gets a VNI, and a CXI service on every NIC."""

import errno
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated

import msgspec

from batchyard.model.job import Job
from batchyard.model.record import Record
from batchyard.model.section import Section
from batchyard.model.step import Step
from batchyard.plugins.switch import libcxi
from batchyard.plugins.switch.interface import (
    Environment,
    JobOnNode,
    NodeStep,
    Options,
    SwitchExhausted,
    SwitchPlugin,
    TaskPlace,
    read_options,
)
from batchyard.plugins.switch.pools import Pool, StepLeases

_TRAFFIC_CLASSES = ("DEDICATED_ACCESS", "LOW_LATENCY", "BULK_DATA", "BEST_EFFORT")
"""In the order of their bits."""
_VARIABLES = (b"SLINGSHOT_VNIS", b"SLINGSHOT_DEVICES", b"SLINGSHOT_SVC_IDS", b"SLINGSHOT_TCS")
_RETRY_SECONDS = 0.05


class _Settings(Section, frozen=True):
    vnis: str | int = "1024-65535"
    job_vni: bool = False
    single_node_vni: bool = False
    traffic_classes: str = "LOW_LATENCY,BEST_EFFORT"
    library: str = "libcxi.so.1"
    destroy_seconds: Annotated[int, msgspec.Meta(ge=0, le=3600)] = 30


class _Grant(Record, frozen=True):
    vnis: tuple[int, ...]
    """The step's own, which also identifies its services, and then the job's."""
    traffic_classes: int


class HpeSlingshot(SwitchPlugin):
    id = 104

    def __init__(self, options: Options) -> None:
        self._settings = read_options(options, _Settings)
        self._pool = Pool(self._settings.vnis, "VNIs", least=1)
        if self._settings.job_vni and self._pool.size < 2:
            raise ValueError("`jobVni` needs at least two VNIs in `vnis`")
        self._traffic_classes = _read_traffic_classes(self._settings.traffic_classes)
        self._taken = 0
        self._jobs: dict[int, int] = {}
        self._steps: StepLeases[int] = StepLeases()

    def save(self) -> bytes:
        return b"%d" % self._pool.cursor

    def restore(self, state: bytes) -> None:
        self._pool.cursor = int(state)

    def recover_job(self, job: Job, data: bytes) -> None:
        self._jobs[job.id] = self._hold(int(data))

    def recover_step(self, job: Job, step: Step, data: bytes) -> None:
        self._steps.add(step, step.busy_nodes, self._hold(msgspec.msgpack.decode(data, type=_Grant).vnis[0]))

    def can_start(self, job: Job) -> bool:
        if not self._settings.job_vni:
            return True
        # If jobs held every VNI, their steps would wait for ever.
        return len(self._jobs) < self._pool.size - 1 and self._pool.free(self._taken) > 0

    def start_job(self, job: Job, done: Callable[[], None]) -> tuple[bytes, bool]:
        if self._settings.job_vni and job.id not in self._jobs:
            if not self.can_start(job):
                raise SwitchExhausted("no VNI is free for a job")
            self._jobs[job.id] = self._take()
        return b"%d" % self._jobs[job.id] if job.id in self._jobs else b"", True

    def begin_steps(self, job: Job) -> None:
        self._steps.begin(job)

    def start_step(self, job: Job, step: Step, hosts: Mapping[str, str]) -> bytes:
        shared = (self._jobs[job.id],) if job.id in self._jobs else ()
        if len(step.shares) == 1 and not (shared or self._settings.single_node_vni):
            return b""
        own = self._take()
        self._steps.add(step, step.nodes, own)
        return msgspec.msgpack.encode(_Grant((own, *shared), self._traffic_classes))

    def end_step(self, job: Job, step: Step, nodes: Sequence[str]) -> None:
        self._release(self._steps.leave(step, nodes))

    def end_steps(self, job: Job) -> None:
        self._release(self._steps.end(job))

    def end_job(self, job: Job, done: Callable[[], None]) -> bool:
        if job.id in self._jobs:
            self._release([self._jobs.pop(job.id)])
        return True

    def _take(self) -> int:
        return self._hold(self._pool.take(1, self._taken)[0])

    def _hold(self, vni: int) -> int:
        self._taken |= 1 << vni
        return vni

    def _release(self, vnis: list[int]) -> None:
        for vni in vnis:
            self._taken &= ~(1 << vni)

    def node_step(self, place: JobOnNode, step: Step, data: bytes) -> NodeStep:
        if not data:
            return _WithoutFabric()
        return _Services(self._settings, place.job.owner.uid, msgspec.msgpack.decode(data, type=_Grant))


def _read_traffic_classes(text: str) -> int:
    bits = 0
    for name in text.upper().split(","):
        if name.strip() not in _TRAFFIC_CLASSES:
            raise ValueError(f"{name!r} is not a traffic class; there are {', '.join(_TRAFFIC_CLASSES)}")
        bits |= 1 << _TRAFFIC_CLASSES.index(name.strip())
    return bits


class _WithoutFabric(NodeStep):
    def attach(self, environment: Environment, task: TaskPlace) -> None:
        """An enclosing step's services may be on another node, or be gone first."""
        for name in _VARIABLES:
            environment.pop(name, None)


class _Services(NodeStep):
    def __init__(self, settings: _Settings, uid: int, grant: _Grant) -> None:
        self._settings = settings
        self._uid = uid
        self._grant = grant
        self._created: dict[str, int] | None = None
        """By device. None in an instance that cleans up after a dead shepherd."""

    def prepare(self) -> None:
        """A node that was lost may still have a service that would let another user into these VNIs."""
        self._created = {}
        self._destroy(lambda _, found: found.uid != self._uid and bool({*found.vnis} & {*self._grant.vnis}))

    def initialise(self) -> None:
        self._created = {}
        with libcxi.devices(self._settings.library) as devices:
            for device in devices:
                service = device.create_service(self._uid, self._grant.vnis, self._grant.traffic_classes)
                self._created[device.name] = service

    def attach(self, environment: Environment, task: TaskPlace) -> None:
        created = self._created or {}
        values = self._grant.vnis, created, created.values(), [f"{self._grant.traffic_classes:#04x}"]
        for name, items in zip(_VARIABLES, values, strict=True):
            environment[name] = ",".join(map(str, items)).encode()

    def clean_up(self) -> None:
        created = self._created
        if created is None:
            self._destroy(lambda _, found: (found.uid, found.vnis) == (self._uid, self._grant.vnis))
        elif created:
            # By id, since another node on this host may have its own with the same VNIs.
            self._destroy(lambda name, found: (found.id, found.vnis) == (created.get(name), self._grant.vnis))

    def _destroy(self, chosen: Callable[[str, libcxi.Service], bool]) -> None:
        """A NIC keeps a service busy for a while after its processes end, to finish their transfers."""
        deadline = time.monotonic() + self._settings.destroy_seconds
        with libcxi.devices(self._settings.library) as devices:
            while True:
                failures = []
                for device in devices:
                    for service in device.services():
                        try:
                            if chosen(device.name, service):
                                device.destroy_service(service.id)
                        except OSError as error:
                            failures.append(error)
                if not failures:
                    return
                if failures[0].errno != errno.EBUSY or time.monotonic() >= deadline:
                    raise failures[0]
                time.sleep(_RETRY_SECONDS)
