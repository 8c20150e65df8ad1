"""What attribute values mean, and the keys that they make. NULL is None, and nothing here raises."""

import json
import math
import re
from bisect import bisect_left
from collections.abc import Hashable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache, lru_cache
from typing import Any, ClassVar
from zoneinfo import ZoneInfo

from cepdb.cdl.numbers import Number

Key = Hashable

SECOND = 1_000_000
DAY = 86_400 * SECOND
FOREVER = 1 << 62
"""Later than any time and higher than any id."""
FLOAT_ERROR = 1000
"""More microseconds than a time can lose as a float."""
MOST_BITS = 14_000
"""Of an integer. Python refuses to print one of more than 4,300 digits."""
SCALARS = frozenset({int, float, str, bool, type(None)})
"""The types that JSON holds as they are."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_NUMBER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,3999}|(?=\.))(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[Tt ]|$)")
_CLOCK = re.compile(r"([01]?[0-9]|2[0-4]):([0-5][0-9])(?::([0-5][0-9])(?:\.([0-9]{1,6}))?)?")
_LONGEST_TIME = 64
_TRUTHS = {"true": True, "false": False}


def to_micros(at: datetime) -> int:
    return (at - _EPOCH) // _MICROSECOND


def to_datetime(micros: int) -> datetime:
    """The nearest time that Python can hold."""
    return _EPOCH + _MICROSECOND * min(max(micros, -62135596800 * SECOND), 253402300800 * SECOND - 1)


def wall_clock(micros: int, zone: tzinfo) -> datetime:
    """The nearest time that every zone can show."""
    return to_datetime(min(max(micros, -719_160 * DAY), 2_932_895 * DAY)).astimezone(zone)


def utc_offset(micros: int, zone: tzinfo) -> int:
    return (wall_clock(micros, zone).utcoffset() or timedelta()) // _MICROSECOND


def clock_change(after: int, until: int, zone: tzinfo) -> int | None:
    """When the clock is set forward or back, if it is."""
    before = utc_offset(after, zone)
    if utc_offset(until, zone) == before:
        return None
    return after + bisect_left(range(after, until + 1), True, key=lambda time: utc_offset(time, zone) != before)


class Time(int):
    """Microseconds since 1970, as a value in a condition."""

    zone: ClassVar[tzinfo] = UTC
    """Where text without an offset is read."""


@cache
def time_in(timezone: str) -> type[Time]:
    return type("Time", (Time,), {"zone": ZoneInfo(timezone)})


def number(value: Any) -> Number | None:
    """The number that a value is or spells."""
    kind = type(value)
    if kind is int or kind is float:
        return value  # type: ignore[no-any-return]
    if kind is str and (spelled := _NUMBER.fullmatch(value)):
        return finite(float(value)) if spelled.lastindex else int(value)
    return None


def finite(value: Number) -> Number | None:
    return value if (value.bit_length() < MOST_BITS if type(value) is int else math.isfinite(value)) else None


def instant(value: Any, time: type[Time]) -> int | None:
    """The time that a value is, or spells in ISO 8601."""
    if type(value) is str:
        return _spelled_time(value, time.zone) if value[4:5] == "-" and len(value) < _LONGEST_TIME else None
    return value if isinstance(value, Time) else None


@lru_cache(maxsize=4096)
def _spelled_time(text: str, zone: tzinfo) -> int | None:
    try:
        at = datetime.fromisoformat(text) if _DATE.match(text) else None
    except ValueError:
        return None
    # Of the two readings of a skipped or repeated time, PostgreSQL takes the later.
    return max(to_micros(at.replace(tzinfo=at.tzinfo or zone, fold=fold)) for fold in (0, 1)) if at else None


def clock(value: Any) -> int | None:
    """The microseconds since midnight that a text such as `16:05` spells."""
    if type(value) is not str or ":" not in value[1:3] or not (spelled := _CLOCK.fullmatch(value)):
        return None
    hours, minutes, seconds, fraction = spelled.groups("0")
    return (int(hours) * 3600 + int(minutes) * 60 + int(seconds)) * SECOND + int(fraction.ljust(6, "0"))


def spells_time(value: Any) -> bool:
    """Whether it is a time or a clock, and so equal to texts that are spelled otherwise."""
    return instant(value, Time) is not None or clock(value) is not None


def clock_at(micros: int, zone: tzinfo) -> int:
    return (micros + utc_offset(micros, zone)) % DAY


def truth(value: Any) -> bool | None:
    """The boolean that a value is or spells."""
    return value if type(value) is bool else _TRUTHS.get(value[:6].lower()) if type(value) is str else None


def metres(value: Any) -> float | None:
    return None if (amount := number(value)) is None else float(min(max(amount, -1e18), 1e18))


def exact_key(value: Any) -> Key:
    """One value for `'42'`, `42` and `42.0`. Other text is only itself. Keys survive a trip through JSON."""
    kind = type(value)
    if kind is str:
        spelled = number(value) if value[:1] in "-0123456789" else None
        return key if spelled is not None and str(key := exact_key(spelled)) == value else value
    if kind is int or value is None:
        return value  # type: ignore[no-any-return]
    if kind is float:
        return int(value) if value.is_integer() else value
    return ("json", json.dumps(plain(value), sort_keys=True))


def duration(seconds: Any) -> int | None:
    """In microseconds. What is no number is none, and a negative number counts as 0."""
    return None if (amount := number(seconds)) is None else round(min(max(amount, 0), 1e12) * SECOND)


def deadline_after(start: int, value: Any, time: type[Time]) -> int | None:
    """How long a FOR waits from an event: for a duration, or until a time."""
    return duration(value) if (due := instant(value, time)) is None else max(due - start, 0)


def as_key(value: Any) -> Key:
    """A key that has been through JSON."""
    return tuple(map(as_key, value)) if type(value) in (list, tuple) else value


def loose_key(value: Any, time: type[Time]) -> Key:
    """A key shared by all values that `=` may find equal. `cepdb._key_text` knows which texts are not their own."""
    if type(value) is int:
        return value
    if (spelled := number(value)) is not None:
        return exact_key(spelled)
    if (holds := truth(value)) is not None:
        return "true" if holds else "false"
    if (shown := clock(value)) is not None:
        return "clock", shown
    if (at := instant(value, time)) is not None:
        day = wall_clock(at, time.zone).date().isoformat()
        return day if instant(day, time) == at else to_datetime(at).isoformat()
    return value if value is None or type(value) is str else "json"


def plain(value: Any) -> Any:
    """A value as JSON holds it."""
    return to_datetime(value).isoformat() if isinstance(value, Time) else value


def find(attrs: Any, name: str) -> Any:
    """An attribute by its exact name, else ignoring case."""
    if type(attrs) is not dict:
        return None
    if name in attrs:
        return attrs[name]
    wanted = name.casefold()
    return next((value for other, value in attrs.items() if other.casefold() == wanted), None)
