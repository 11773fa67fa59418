"""What a report knows besides its rows."""

from collections.abc import Mapping

from batchyard.model.job import Job
from batchyard.slurm.reports import values
from batchyard.slurm.times import Clock


class View:
    def __init__(self, environment: Mapping[str, str], cluster: str, unit: int | None = None) -> None:
        self.cluster = cluster
        self.clock = Clock(environment)
        self.now = self.clock.now
        self.index_length = values.index_length(environment)
        self.unit = unit
        """The unit of all sizes. None lets each choose its own."""
        self.picked_arrays: set[int] = set()
        """Arrays whose tasks were asked for by index, and so are not shown as a waiting group."""
        self.prerequisites: dict[int, list[Job]] = {}
        """The jobs that dependencies name, by the id that names them."""
        self.unavailable_nodes: set[str] | None = None
        """None until a job has needed them."""
        self.user_ids: dict[str, int | None] = {}

    def date(self, seconds: int) -> str:
        return self.clock(seconds) if seconds else "N/A"
