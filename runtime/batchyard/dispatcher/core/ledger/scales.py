"""What priorities are measured against, between two calculations."""

from dataclasses import dataclass, field

from batchyard.model.accounts import Payer
from batchyard.model.policy import Weights
from batchyard.model.qos import Tres


@dataclass(slots=True)
class Scales:
    weights: Weights | None = None
    """None where the oldest goes first."""
    tres_weights: dict[str, float] = field(default_factory=dict)
    max_age: int = 1
    as_of: float = 0
    """Ages are taken at one time, so that jobs that are reviewed at different ones stay in order."""
    fair_share: dict[Payer, float] = field(default_factory=dict)
    top_qos: int = 1
    top_partition: int = 1
    top_association: int = 1
    nodes: int = 1
    cpus: int = 1
    partitions: dict[str, Tres] = field(default_factory=dict)
    due: float = 0
