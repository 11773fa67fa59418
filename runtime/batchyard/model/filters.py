"""Which jobs a request is about."""

from batchyard.model.job import JobRef, JobState
from batchyard.model.record import Record, Text


class JobFilter(Record, frozen=True):
    """A job must match every field that is not empty, in any one of its values."""

    refs: tuple[JobRef, ...] = ()
    uids: tuple[int, ...] = ()
    gids: tuple[int, ...] = ()
    names: tuple[Text, ...] = ()
    partitions: tuple[Text, ...] = ()
    accounts: tuple[Text, ...] = ()
    wckeys: tuple[Text, ...] = ()
    nodes: tuple[Text, ...] = ()
    states: tuple[JobState, ...] = ()
