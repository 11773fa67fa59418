"""Full garbage collections, which stop the dispatcher for as long as its queue is long.

Jobs make no reference cycles, so these find little, and can wait until they are cheap.
"""

import gc

_SMALL_HEAP = 5000
"""In jobs and nodes."""
_OFTEN_SECONDS, _AT_LEAST_SECONDS = 60, 6 * 3600


class Collector:
    def __init__(self, now: float) -> None:
        self._last = now
        gc.set_threshold(10_000, 3, 2**31 - 1)

    def tick(self, now: float, size: int) -> None:
        if now - self._last >= (_OFTEN_SECONDS if size <= _SMALL_HEAP else _AT_LEAST_SECONDS):
            self._last = now
            gc.collect()
