"""Full garbage collections, which stop the dispatcher for as long as its queue is long.

Jobs make no reference cycles, so these find little, and can wait until they are cheap.
"""

import ctypes
import gc

_SMALL_HEAP = 5000
"""In jobs and nodes."""
_OFTEN_SECONDS, _AT_LEAST_SECONDS = 60, 6 * 3600
_MANY_LINKS = 50


class Collector:
    def __init__(self, now: float) -> None:
        self._last = now
        self._most_links = 0
        gc.set_threshold(10_000, 3, 2**31 - 1)

    def tick(self, now: float, size: int) -> None:
        if now - self._last >= (_OFTEN_SECONDS if size <= _SMALL_HEAP else _AT_LEAST_SECONDS):
            self._last = now
            gc.collect()

    def follow_links(self, count: int) -> None:
        """A link has a buffer of 256 KiB that it hardly touches, so it costs little only on unused pages."""
        self._most_links = max(self._most_links, count)
        if self._most_links - count >= _MANY_LINKS:
            self._most_links = count
            if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
                trim(0)
