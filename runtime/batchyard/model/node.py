"""Nodes, as the dispatcher knows them."""

import msgspec

from batchyard.model.record import Record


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
    allocated_cpus: int = 0
    allocated_memory: int = 0
    allocated_gpus: tuple[int, ...] = ()
    completing: bool = False

    @property
    def usable(self) -> bool:
        """Whether new jobs may start on it."""
        return self.responding and not (self.down or self.drain or self.retired)
