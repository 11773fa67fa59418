"""Dates as Slurm's users type and read them, in the zone of the user and not of the gateway."""

import calendar
import re
import time
from collections.abc import Mapping
from datetime import date, datetime, timedelta

from batchyard.model.zones import zone_named

_MAX_FORMAT_LENGTH = 256
_LATEST = 253_402_214_400
_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 604800}
_NAMED_HOURS = {"midnight": 0, "elevenses": 11, "noon": 12, "fika": 15, "teatime": 16}
_NAMED_DAYS = {"today": 0, "tomorrow": 1}

_RELATIVE = re.compile(r"now\s*(?:([+-])\s*([0-9]{1,10})\s*([a-z]*))?", re.ASCII)
_PART = re.compile(
    r"""[\s\-t]*?(?:
        (?P<word>today|tomorrow|midnight|elevenses|noon|fika|teatime)
      | (?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d))?\s*(?P<half>[ap]m)?
      | (?P<iso_year>\d{4})-(?P<iso_month>\d\d?)-(?P<iso_day>\d\d?)
      | (?P<month>\d\d?(?=[./])|\d\d)[./]?(?P<day>\d\d?)(?:[./]?(?P<year>\d\d))?
    )""",
    re.ASCII | re.VERBOSE,
)


def parse_time(text: str, environment: Mapping[str, str], *, past: bool = False) -> int:
    """Raises ValueError. Without a date or a year it is the next such time, or with `past` the last."""
    spelling, now = text.strip().lower(), int(time.time())
    try:
        if spelling.startswith("uts"):
            moment = int(spelling[3:])
        elif relative := _RELATIVE.fullmatch(spelling):
            sign, count, unit = relative.groups("")
            unit = unit.removesuffix("s") + "s" if unit else "seconds"
            moment = now + int(sign + (count or "0")) * _SECONDS[unit]
        else:
            moment = _absolute(spelling, datetime.fromtimestamp(now, zone_named(environment.get("TZ"))), past)
    except (KeyError, ValueError, OverflowError):
        moment = _LATEST + 1
    if moment > _LATEST:
        raise ValueError(f"{text!r} is not a time such as 2030-01-31T18:00, 18:00, tomorrow or now+2hours")
    return max(moment, 0)


def _absolute(text: str, now: datetime, past: bool) -> int:
    day: date | None = None
    clock: tuple[int, int, int] | None = None
    yearless = False
    position = 0
    while position < len(text) or not position:
        part = _PART.match(text, position)
        if not part:
            raise ValueError(text)
        position = part.end()
        if part["word"] in _NAMED_DAYS:
            day = now.date() + timedelta(_NAMED_DAYS[part["word"]])
        elif part["word"]:
            clock = (_NAMED_HOURS[part["word"]], 0, 0)
        elif part["hour"]:
            hour = int(part["hour"])
            if part["half"] and hour <= 12:
                hour = hour % 12 + (12 if part["half"] == "pm" else 0)
            clock = (hour, int(part["minute"]), int(part["second"] or 0))
        elif part["iso_year"]:
            day = date(int(part["iso_year"]), int(part["iso_month"]), int(part["iso_day"]))
        else:
            yearless = not part["year"]
            day = date(
                now.year if yearless else 2000 + int(part["year"]), int(part["month"]), int(part["day"])
            )
    start = day or now.date()
    moment = datetime(start.year, start.month, start.day, *(clock or (0, 0, 0)), tzinfo=now.tzinfo)
    if day is None and not past and moment <= now:
        moment += timedelta(1)
    elif yearless and (moment > now if past else moment <= now):
        year = now.year + (-1 if past else 1)
        moment = moment.replace(year, day=min(moment.day, calendar.monthrange(year, moment.month)[1]))
    return int(moment.timestamp())


class Clock:
    """Formats timestamps for one command: `clock(seconds)`, with `Unknown` for 0."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self.now = int(time.time())
        self._zone = zone_named(environment.get("TZ"))
        pattern = environment.get("SLURM_TIME_FORMAT", "")
        usable = pattern == "relative" or ("%" in pattern and len(pattern) <= _MAX_FORMAT_LENGTH)
        # A width such as %999999Y would be a way to fill the gateway's memory.
        self._pattern = (
            pattern if usable and not re.search(r"%[-_0^#]*\d{3}|[\ud800-\udfff]", pattern) else ""
        )
        self._seen = {0: "Unknown"}

    def __call__(self, seconds: int) -> str:
        text = self._seen.get(seconds)
        if text is None:
            text = self._seen[seconds] = self._format(seconds)
        return text

    def local(self, seconds: int) -> datetime:
        return datetime.fromtimestamp(seconds, self._zone)

    def hour(self, seconds: int) -> int:
        """The start of the local hour that holds this time."""
        local = self.local(seconds)
        return max(seconds - 60 * local.minute - local.second, 0)

    def midnight(self) -> int:
        """The start of today."""
        return int(self.local(self.now).replace(hour=0, minute=0, second=0).timestamp())

    def _format(self, seconds: int) -> str:
        moment = self.local(seconds)
        if not self._pattern:
            return moment.isoformat()[:19]
        pattern = self._relative_pattern(moment) if self._pattern == "relative" else self._pattern
        # The C library would work %s out in the gateway's zone.
        pattern = "%%".join(piece.replace("%s", str(seconds)) for piece in pattern.split("%%"))
        return (moment if self._zone else moment.astimezone()).strftime(pattern)

    def _relative_pattern(self, moment: datetime) -> str:
        days = (moment.date() - self.local(self.now).date()).days
        if abs(days) > 365:
            return "%-d %b %Y"
        if days < -1 or days > 6:
            return "%-d %b %H:%M"
        return {-1: "Ystday %H:%M", 0: "%H:%M:%S", 1: "Tomorr %H:%M"}.get(days, "%a %H:%M")
