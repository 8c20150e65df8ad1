"""What attribute values mean: comparing, computing with and keying by them. NULL is None, and nothing here raises."""

import json
import math
import re
from collections.abc import Callable, Hashable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache, lru_cache
from typing import Any, ClassVar
from zoneinfo import ZoneInfo

Key = Hashable
Number = int | float

SECOND = 1_000_000
DAY = 86_400 * SECOND
FOREVER = 1 << 62
"""Later than any time and higher than any id."""
FLOAT_ERROR = 1000
"""More microseconds than a time can lose as a float."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_NUMBER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,3999}|(?=\.))(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_MOST_BITS = 14_000  # Python refuses to print an integer of more than 4,300 digits.
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


def to_micros(at: datetime) -> int:
    return (at - _EPOCH) // _MICROSECOND


def to_datetime(micros: int) -> datetime:
    """The nearest time that Python can hold."""
    return _EPOCH + _MICROSECOND * min(max(micros, -62135596800 * SECOND), 253402300800 * SECOND - 1)


def wall_clock(micros: int, zone: tzinfo) -> datetime:
    """The nearest time that every zone can show."""
    return to_datetime(min(max(micros, -719_160 * DAY), 2_932_895 * DAY)).astimezone(zone)


class Time(int):
    """Microseconds since 1970, as a value in a condition."""

    zone: ClassVar[tzinfo] = UTC
    """Where text without an offset is read, when it meets this time."""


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
    return value if (value.bit_length() < _MOST_BITS if type(value) is int else math.isfinite(value)) else None


def _time(value: Any, like: Time) -> int | None:
    if isinstance(value, Time):
        return value
    if type(value) is not str or not _DATE.match(value):
        return None
    try:
        at = datetime.fromisoformat(value)
    except ValueError:
        return None
    return to_micros(at if at.tzinfo else at.replace(tzinfo=like.zone))


def alike(a: Any, b: Any) -> tuple[Any, Any] | None:
    """Two values as things that can be put in order, if they are alike."""
    if type(a) is type(b) and type(a) in (str, int, float, bool):
        return a, b
    if isinstance(a, Time):
        b = _time(b, a)
    elif isinstance(b, Time):
        a = _time(a, b)
    else:
        a, b = number(a), number(b)
    return None if a is None or b is None else (a, b)


def equal(a: Any, b: Any) -> bool | None:
    if type(a) is type(b) and a is not None:
        return a == b  # type: ignore[no-any-return]
    pair = alike(a, b)
    return pair and pair[0] == pair[1]


def extreme(values: list[Any], pick: Callable[..., Any]) -> Any:
    """The least or greatest of the values that are not NULL, or NULL if they are unlike."""
    best = None
    for value in values:
        if best is None:
            best = value
        elif value is not None:
            if (pair := alike(best, value)) is None:
                return None
            best = best if pick(pair) == pair[0] else value
    return best


def arithmetic(op: str, a: Any, b: Any) -> Any:
    try:
        if isinstance(a, Time) or isinstance(b, Time):
            return _time_arithmetic(op, a, b)
        x, y = number(a), number(b)
        if x is None or y is None:
            return None
        if op == "/":
            return x // y if type(x) is type(y) is int and x % y == 0 else finite(x / y)
        return finite(x + y if op == "+" else x - y if op == "-" else x * y)
    except ArithmeticError:
        return None


def _time_arithmetic(op: str, a: Any, b: Any) -> Any:
    like = a if isinstance(a, Time) else b
    start, end = _time(b, like), _time(a, like)
    if op == "-" and start is not None and end is not None:
        return (end - start) / SECOND
    seconds = number(b if like is a else a)
    if seconds is None or not (op == "+" or (op == "-" and like is a)):
        return None
    return type(like)(like + round(seconds * SECOND) * (1 if op == "+" else -1))


def like(text: Any, pattern: Any) -> bool | None:
    """SQL's LIKE. Each piece between two % is found once, at its first place, so nothing backtracks."""
    if type(text) is not str or type(pattern) is not str:
        return None
    (first, size), *others = _pieces(pattern)
    if not others:
        return first.fullmatch(text) is not None
    if not first.match(text):
        return False
    *middle, (last, last_size) = others
    for piece, _ in middle:
        if not (found := piece.search(text, size)):
            return False
        size = found.end()
    return len(text) - last_size >= size and last.match(text, len(text) - last_size) is not None


@lru_cache(maxsize=1024)
def _pieces(pattern: str) -> list[tuple[re.Pattern[str], int]]:
    pieces: list[list[str]] = [[]]
    for symbol in re.findall(r"\\.|.", pattern, re.DOTALL):
        if symbol == "%":
            pieces.append([])
        else:
            pieces[-1].append("." if symbol == "_" else re.escape(symbol[-1]))
    return [(re.compile("".join(piece), re.DOTALL), len(piece)) for piece in pieces]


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


def as_key(value: Any) -> Key:
    """A key that has been through JSON."""
    return tuple(map(as_key, value)) if type(value) in (list, tuple) else value


def loose_key(value: Any) -> Key:
    """A key shared by all values that `=` may find equal."""
    if type(value) is str and (spelled := number(value)) is not None:
        value = spelled
    return "json" if type(value) in (dict, list) else exact_key(value)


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
