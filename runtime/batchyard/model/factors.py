"""What sprio and sshare are told."""

from batchyard.model.accounts import Association
from batchyard.model.page import Page
from batchyard.model.policy import Weights
from batchyard.model.qos import Consumption
from batchyard.model.record import Record


class Factors(Record, frozen=True):
    """Each from 0 to 1, and named as its weight."""

    age: float = 0
    association: float = 0
    fair_share: float = 0
    job_size: float = 0
    partition: float = 0
    qos: float = 0
    tres: dict[str, float] = {}


class JobPriority(Record, frozen=True):
    """Of jobs that are alike in all this."""

    ids: list[int]
    user: str
    partition: str
    priority: int
    nice: int
    factors: Factors | None
    """None where an administrator has set the priority."""


class Priorities(Record, frozen=True):
    weights: Weights | None
    """None where the manifest has none."""
    jobs: list[JobPriority] = []
    next_page: Page | None = None


class Shares(Record, frozen=True):
    associations: list[Association]
    """Users who have none are here too, with the id 0."""
    used: list[Consumption]
    committed: list[Consumption]
    """What running jobs may yet use. A user may have several."""
