"""Nodes, as the dispatcher knows them."""

from enum import StrEnum, auto

import msgspec

from batchyard.model.record import Record

HEALTH_TAG = "health"
OWN_TAG = "node"
GPU_TAG = "gpus"
"""The tags of drains by a node's health check, by its own scontrol, and for want of GPUs."""


class Address(Record, frozen=True):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @classmethod
    def parse(cls, text: str) -> "Address":
        """Raises ValueError."""
        host, _, port = text.strip().rpartition(":")
        if not host or not port.isdigit():
            raise ValueError(f"{text!r} is not HOST:PORT")
        return cls(host.strip("[]"), int(port))


class Power(StrEnum):
    ON = auto()
    SUSPENDING = auto()
    ASLEEP = auto()
    RESUMING = auto()


class Node(msgspec.Struct, omit_defaults=True, gc=False):
    name: str
    node_set: str
    cpus: int
    memory: int
    gpus: int = 0
    partitions: tuple[str, ...] = ()
    responding: bool = False
    lost: bool = True
    """It has never registered, or was silent for the node timeout. Registering clears this."""
    down: bool = False
    """Set by an administrator, and cleared only by one."""
    drain: bool = False
    drain_tag: str = ""
    """Names the program that drained it, which alone may undo that by its tag. Empty for a person."""
    power: Power = Power.ON
    restored: bool = False
    """It has not registered since the store was restored from a backup."""
    retired: bool = False
    """Gone from the manifest. It takes no new job, and is forgotten once idle."""
    reason: str = ""
    reason_user: str = ""
    reason_time: int = 0
    incarnation: str = ""
    address: Address | None = None
    container_plugin: str = ""
    system: str = ""
    architecture: str = ""
    booted: int = 0
    service_started: int = 0
    last_busy: int = 0
    load: float = 0.0
    free_memory: int = 0
    has_profiles: bool = False
    allocated_cpus: int = 0
    allocated_memory: int = 0
    allocated_gpus: tuple[int, ...] = ()
    completing: bool = False
    reserved: bool = False
    maintenance: bool = False
    """These two say what kinds of reservation it is in now."""
    gpu_types: tuple[str, ...] = ()
    """One for each GPU, or none."""
    gres: dict[str, int] = {}
    """What is merely counted, by `name` or `name:type`."""
    billing: int = 0
    """What all of it costs, where a partition's weights say."""
    allocated_gres: dict[str, int] = {}
    features: tuple[str, ...] = ()
    weight: int = 1
    sockets: int | None = None
    tmp_disk: int = 0
    lacks_gpus: bool = False
    """It takes no job, even between being resumed and being drained again."""
    health_problem: str = ""
    """Why its last health check failed. It stands even while the node is drained for something else."""
    health_checked: float = 0
    image_problem: str = ""
    """Why it cannot run users' images. Until it has tried, this is a guess."""
    tried_images: bool = False

    @property
    def drained_itself(self) -> bool:
        return self.drain_tag in (HEALTH_TAG, OWN_TAG, GPU_TAG)

    @property
    def holds_jobs(self) -> bool:
        return bool(self.allocated_cpus or self.completing)

    @property
    def usable(self) -> bool:
        """Whether new jobs may start on it."""
        reachable = self.responding if self.power is Power.ON else self.power is not Power.SUSPENDING
        return reachable and not (self.down or self.drain or self.retired or self.lacks_gpus)

    @property
    def availability(self) -> str:
        if self.down or (self.lost and self.power is Power.ON):
            return "down"
        if self.drain or self.retired:
            return "drain"
        if self.power is not Power.ON:
            return self.power.value
        return "up" if self.responding else "not_responding"
