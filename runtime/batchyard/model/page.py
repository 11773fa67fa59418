"""A long listing of jobs comes a page at a time, so that it holds up nothing else."""

from batchyard.model.record import Record


class Page(Record, frozen=True):
    """Where a listing goes on. Each reply but the last names the next."""

    first: int = 0
    postponed: tuple[int, ...] = ()
    """Earlier ids, whose records are left for the last page."""
