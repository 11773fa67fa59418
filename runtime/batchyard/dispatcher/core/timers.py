"""The next time at which each job needs attention."""

import heapq


class Timers:
    def __init__(self) -> None:
        self._due: dict[int, float] = {}
        self._heap: list[tuple[float, int]] = []

    def set(self, job: int, time: float) -> None:
        """Keeps an earlier one. A timer may fire needlessly, never late."""
        if time < self._due.get(job, float("inf")):
            self._due[job] = time
            heapq.heappush(self._heap, (time, job))

    def clear(self, job: int) -> None:
        if self._due.pop(job, None) is not None and len(self._heap) > 2 * len(self._due) + 1000:
            self._heap = sorted((time, job) for job, time in self._due.items())

    def soonest(self) -> float:
        while self._heap and self._due.get(self._heap[0][1]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else float("inf")

    def fire(self, now: float) -> list[int]:
        fired = []
        while self._heap and self._heap[0][0] <= now:
            time, job = heapq.heappop(self._heap)
            if self._due.get(job) == time:
                del self._due[job]
                fired.append(job)
        return fired
