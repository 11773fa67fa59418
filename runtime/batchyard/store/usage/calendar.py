"""Local hours, days and months. A clock change ends an hour, so one of half an hour makes a short one."""

from bisect import bisect_left, bisect_right
from datetime import date, datetime, timedelta

from batchyard.model.zones import zone_named

_MARGIN = 33 * 86400


class Calendar:
    def __init__(self, zone: str, since: int, until: int) -> None:
        """It knows the periods that these times, and those between, lie in."""
        self._zone = zone_named(zone)
        self.edges: tuple[list[int], list[int], list[int]] = ([], [], [])
        """Where hours, days and months begin."""
        hours, days, months = self.edges
        time, latest = since - _MARGIN, date.min
        offset = self._offset(time)
        while time < until + _MARGIN:
            hours.append(time)
            # A clock that goes back over midnight does not begin yesterday again.
            if (today := date(1970, 1, 1) + timedelta((time + offset) // 86400)) > latest:
                days.append(time)
                if today.month != latest.month or not months:
                    months.append(time)
                latest = today
            time, offset = self._next_hour(time, offset)

    def _offset(self, time: int) -> int:
        moment = datetime.fromtimestamp(time, self._zone)
        offset = (moment if self._zone else moment.astimezone()).utcoffset()
        return int(offset.total_seconds()) if offset else 0

    def _next_hour(self, time: int, offset: int) -> tuple[int, int]:
        end = time + 3600 - (time + offset) % 3600
        if self._offset(end) == offset:
            return end, offset
        end = time + bisect_left(range(time, end), True, key=lambda second: self._offset(second) != offset)
        return end, self._offset(end)

    def begin(self, kind: int, time: int) -> int:
        """Of the period that the time lies in."""
        return self.edges[kind][bisect_right(self.edges[kind], time) - 1]

    def end(self, kind: int, time: int) -> int:
        return self.edges[kind][bisect_right(self.edges[kind], time)]

    def cut(self, kind: int, since: int, until: int) -> list[int]:
        """Both times, and the edges between them."""
        edges = self.edges[kind]
        return [since, *edges[bisect_right(edges, since) : bisect_left(edges, until)], until]
