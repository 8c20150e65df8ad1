"""The time clauses of a rule: WITHIN, and the window of AT or BETWEEN."""

from datetime import date, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from cepdb.engine.model.values import DAY, FOREVER, to_datetime, to_micros
from cepdb.net.specs import TimeSpec

_ALWAYS = (-FOREVER, FOREVER)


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


@lru_cache(maxsize=4096)
def _daily(day: int, start: int, end: int, timezone: str) -> tuple[int, int]:
    midnight = datetime.fromordinal(day).replace(tzinfo=ZoneInfo(timezone))

    def instant(clock: int) -> int:
        # PostgreSQL takes the later reading of a time that daylight saving skips or repeats.
        wall = midnight + timedelta(microseconds=clock)
        return max(to_micros(wall), to_micros(wall.replace(fold=1)))

    return instant(start), instant(end + DAY * (end < start))
