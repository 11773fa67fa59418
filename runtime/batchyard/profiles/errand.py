"""Some of one user's jobs, for a child of the merger to merge as that user."""

from batchyard.model.process import Identity
from batchyard.model.record import Record


class Errand(Record, frozen=True):
    folder: str
    owner: Identity
    jobs: dict[int, str]
    """Each one's facts as JSON, or nothing where there is no dispatcher to say that it has ended."""


class Result(Record, frozen=True):
    merged: list[str] = []
    problems: list[str] = []
