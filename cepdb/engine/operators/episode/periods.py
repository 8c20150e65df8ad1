"""EVERY's periods. One begins whenever the wall clock shows, or jumps forward over, a multiple of their length."""

from bisect import bisect_left
from datetime import timedelta, tzinfo

from cepdb.engine.model.values import DAY, wall_clock

_MONDAY = 4 * DAY
"""A midnight on one."""
_MICROSECOND = timedelta(microseconds=1)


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
        start = time - self._past_multiple(time, self._offset(time))
        change = self._change(start, time)
        return start if change is None else change if self._begins_at(change) else self._start(change - 1)

    def _next_start(self, time: int) -> int:
        start = time + self._length - self._past_multiple(time, self._offset(time))
        change = self._change(time, start)
        return start if change is None else change if self._begins_at(change) else self._next_start(change)

    def _change(self, after: int, until: int) -> int | None:
        """When the clock is set forward or back, if it is."""
        before = self._offset(after)
        if self._offset(until) == before:
            return None
        return after + bisect_left(range(after, until + 1), True, key=lambda time: self._offset(time) != before)

    def _begins_at(self, change: int) -> bool:
        before, after = self._offset(change - 1), self._offset(change)
        return self._past_multiple(change, after) <= max(after - before, 0)

    def _past_multiple(self, time: int, offset: int) -> int:
        return (time + offset - _MONDAY) % self._length

    def _offset(self, time: int) -> int:
        return (wall_clock(time, self._zone).utcoffset() or timedelta()) // _MICROSECOND
