"""Says how far a long stage has come, and that it was slow."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SLOW_SECONDS = 5.0
REPORT_SECONDS = 2.0

log = logging.getLogger(__name__)
Progress = Callable[[int, int], None]
"""Takes how much is done, and of how much."""


@contextmanager
def stage(cluster: str, name: str) -> Iterator[Progress]:
    began = reported = time.monotonic()

    def progress(done: int, whole: int) -> None:
        nonlocal reported
        now = time.monotonic()
        if now - reported >= REPORT_SECONDS and 0 < done < whole:
            reported, left = now, (now - began) * (whole - done) / done
            log.info("%s: %s, %d%%, about %.0f s to go", cluster, name, 100 * done // whole, left)

    yield progress
    if (seconds := time.monotonic() - began) > SLOW_SECONDS:
        log.warning("%s: %s took %.1f s", cluster, name, seconds)
