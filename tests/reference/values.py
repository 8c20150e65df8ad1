"""Plain values and their functions, with SQL's NULL as None."""

import math
import operator
import re
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from fractions import Fraction
from zoneinfo import ZoneInfo

from tests.reference.feed import SECOND, instant, seconds

NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")
WITH_OFFSET = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|[-+]\d\d:\d\d)")
COMPARISONS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
ARITHMETIC = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda left, right: left / right if right else None,
    "neg": operator.neg,
    "ABS": abs,
    "ROUND": lambda item, digits=0: round(item, int(digits)),
    "FLOOR": math.floor,
    "CEIL": math.ceil,
    "MOD": lambda left, right: left - right * math.trunc(left / right) if right else None,
    "POWER": operator.pow,
    "SQRT": lambda item: exact(math.sqrt(item)) if item >= 0 else None,
    "TURN": lambda before, after: 180 - (180 - after + before) % 360,
}
CALENDAR = {
    **{name: operator.attrgetter(name.lower()) for name in ("SECOND", "MINUTE", "HOUR", "DAY", "MONTH", "YEAR")},
    "CLOCK": lambda moment: moment.hour * 3600 + moment.minute * 60 + moment.second + moment.microsecond / SECOND,
    "WEEKDAY": datetime.isoweekday,
    "DATE": lambda moment: f"{moment:%Y-%m-%d}",
}
FUNCTIONS = {
    "TEXT": str,
    "SUBSTRING": lambda text, start, count: text[start - 1 :][:count],
    "MATCHES": lambda text, pattern: bool(re.search(pattern, text)),
    "SIZE": len,
    "like": lambda text, pattern: fnmatchcase(str(text), pattern.replace("%", "*")),
    "item": lambda items, position: items[position] if -len(items) <= position < len(items) else None,
}


@dataclass(frozen=True, order=True)
class Time:
    microseconds: int


def number(item):
    if isinstance(item, str):
        return (float if "." in item else int)(item) if NUMBER.fullmatch(item) else None
    return item if type(item) in (int, float) else None


def time(item):
    if isinstance(item, str) and WITH_OFFSET.fullmatch(item):
        return Time(round(seconds(datetime.fromisoformat(item)) * SECOND))
    return item if isinstance(item, Time) else None


def exact(item):
    """A decimal as it was typed."""
    return Fraction(str(item))


def inexact(result):
    return None if result is None else (int if result.denominator == 1 else float)(result)


def microseconds(length):
    """A computed length of time. A negative one counts as 0."""
    return None if number(length) is None else max(0, round(number(length) * SECOND))


def as_key(item):
    """`'42'`, `42` and `42.0` are one key."""
    if isinstance(item, list):
        return ("list", repr(item))
    return (type(item).__name__, item) if number(item) is None else number(item)


def compare(op, left, right):
    """Two texts may be ids, so they are not equal for spelling one number."""
    may_be_ids = op in ("=", "!=") and type(left) is type(right) is str
    if isinstance(right, str) and re.fullmatch(r"\d\d:\d\d:\d\d", right) and time(left):
        return COMPARISONS[op](calendar("CLOCK", left), calendar("CLOCK", f"2024-01-01T{right}Z"))
    for read in (time, *[number] * (not may_be_ids)):
        if None not in (pair := (read(left), read(right))):
            return COMPARISONS[op](*pair)
    return COMPARISONS[op](left, right) if type(left) is type(right) and isinstance(left, str | bool) else None


def calculate(op, *operands):
    if None not in (numbers := list(map(number, operands))):
        return inexact(ARITHMETIC[op](*map(exact, numbers)))
    match op, *(time(operand) or number(operand) for operand in operands):
        case "-", Time(end), Time(start):
            return (end - start) / SECOND
        case "+" | "-", Time(start), int(length) | float(length):
            return Time(ARITHMETIC[op](start, round(length * SECOND)))
    return None


def calendar(op, moment, timezone="UTC"):
    moment = time(moment)
    return moment and CALENDAR[op](instant(moment.microseconds / SECOND).astimezone(ZoneInfo(timezone)))
