"""The time clauses of a rule: WITHIN, and the window of AT or BETWEEN."""

from collections.abc import Sequence
from datetime import date, datetime, timedelta, tzinfo
from functools import lru_cache
from zoneinfo import ZoneInfo

from cepdb.engine.model.values import DAY, FOREVER, SECOND, clock_change, to_datetime, to_micros, utc_offset
from cepdb.net.specs import TimeSpec

_ALWAYS = (-FOREVER, FOREVER)
_MINUTE = 60 * SECOND


class Window:
    def __init__(self, spec: TimeSpec) -> None:
        self.within: int = FOREVER if spec["within"] is None else spec["within"]
        self.span: int = FOREVER if spec["span"] is None else spec["span"]
        self.window = spec["window"]
        self.timezone: str = spec["timezone"]

    def next_window(self, time: int) -> tuple[int, int] | None:
        """The first window that ends at or after `time`."""
        window = self.window
        if window is None:
            return _ALWAYS
        if not window["daily"]:
            return (window["start"], window["end"]) if time <= window["end"] else None
        today = to_datetime(time).toordinal()
        days = range(max(today - 2, 1), min(today + 3, date.max.toordinal()))
        windows = (_daily(day, window["start"], window["end"], self.timezone) for day in days)
        return next((found for found in windows if found[1] >= time and found[0] <= found[1]), None)

    def around(self, time: int) -> tuple[int, int] | None:
        """From when to when the other events of a match may lie, given one at `time`. None outside every window."""
        window = self.next_window(time)
        if window is None or time < window[0]:
            return None
        return max(window[0], time - self.within), min(window[1], time + self.within)


def shows(ends: Sequence[int], zone: tzinfo, time: int) -> bool:
    """Whether the wall clock is between two times of day. When it is set back, it may leave a window and come again."""
    start, end = ends
    return (time + _offset(time // _MINUTE, zone) - start) % DAY <= (end - start) % DAY


@lru_cache(maxsize=4096)
def _offset(minute: int, zone: tzinfo) -> int:
    return utc_offset(minute * _MINUTE, zone)


@lru_cache(maxsize=4096)
def _daily(day: int, start: int, end: int, timezone: str) -> tuple[int, int]:
    """From when the wall clock first shows the start or later, until it last shows the end or earlier."""
    zone = ZoneInfo(timezone)

    def readings(clock: int) -> tuple[int, int]:
        wall = datetime.fromordinal(day).replace(tzinfo=zone) + timedelta(microseconds=clock)
        first, second = to_micros(wall), to_micros(wall.replace(fold=1))
        if first <= second:
            return first, second
        jump = clock_change(second, first, zone) or first
        return jump, jump - 1

    return readings(start)[0], readings(end + DAY * (end < start))[1]
