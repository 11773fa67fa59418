"""What is sampled into a job's profile, and how often."""

from typing import Literal, get_args

from batchyard.model.record import Count, Record

Source = Literal["task", "energy", "network", "filesystem", "gpu"]
SOURCES: tuple[Source, ...] = get_args(Source)


class Profiling(Record, frozen=True):
    """--profile and --acctg-freq. What a step leaves unsaid is its job's, and then the cluster's."""

    sources: tuple[Source, ...] | None = None
    intervals: tuple[tuple[Source, Count], ...] = ()
    """Seconds between samples. With 0, tasks are sampled only as they end, and other sources never."""


def resolve(
    default: tuple[Source, ...], seconds: int, job: Profiling | None, step: Profiling | None
) -> dict[Source, int]:
    """Each source to sample, with its interval. One that has none follows the tasks'."""
    sources, intervals = default, dict[Source, int]()
    for wish in filter(None, (job, step)):
        sources = sources if wish.sources is None else wish.sources
        intervals.update(wish.intervals)
    chosen = {source: intervals.get(source, intervals.get("task", seconds)) for source in sources}
    return {source: interval for source, interval in chosen.items() if interval or source == "task"}
