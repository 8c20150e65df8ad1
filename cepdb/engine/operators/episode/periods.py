"""EVERY's periods. One begins whenever the wall clock shows, or jumps forward over, a multiple of their length."""

from datetime import tzinfo

from cepdb.engine.model.values import DAY, clock_change, utc_offset

_MONDAY = 4 * DAY
"""A midnight on one."""


class Periods:
    def __init__(self, length: int, zone: tzinfo) -> None:
        self._length, self._zone = length, zone
        self._last = (0, -1)

    def around(self, time: int) -> tuple[int, int]:
        """The first and the last microsecond of a time's period."""
        if not self._last[0] <= time <= self._last[1]:
            self._last = self._start(time), self._next_start(time) - 1
        return self._last

    def _start(self, time: int) -> int:
        start = time - self._past_multiple(time, utc_offset(time, self._zone))
        change = clock_change(start, time, self._zone)
        return start if change is None else change if self._begins_at(change) else self._start(change - 1)

    def _next_start(self, time: int) -> int:
        start = time + self._length - self._past_multiple(time, utc_offset(time, self._zone))
        change = clock_change(time, start, self._zone)
        return start if change is None else change if self._begins_at(change) else self._next_start(change)

    def _begins_at(self, change: int) -> bool:
        before, after = utc_offset(change - 1, self._zone), utc_offset(change, self._zone)
        return self._past_multiple(change, after) <= max(after - before, 0)

    def _past_multiple(self, time: int, offset: int) -> int:
        return (time + offset - _MONDAY) % self._length
