"""Computing with numbers and times. What PostgreSQL would refuse is NULL."""

import math
from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

from cepdb.cdl.numbers import Number, calculate
from cepdb.engine.model.values import DAY, MOST_BITS, SECOND, Time, finite, instant, number

_WIDE = Context(prec=10_000)


def arithmetic(op: str, time: type[Time], a: Any, b: Any) -> Any:
    if type(a) is type(b) is int and op in "+-":  # The usual case, which nothing can go wrong with.
        return a + b if op == "+" else a - b
    x, y = number(a), number(b)
    try:
        if x is not None and y is not None:
            return finite(calculate(op, x, y))
        end, start = instant(a, time), instant(b, time)
        if (_is_date(a) or _is_date(b)) and (result := _on_the_calendar(op, time, a, b)) is not None:
            return result
        if op == "-" and end is not None and start is not None:
            return (end - start) / SECOND
        if op in "+-" and end is not None and y is not None:
            return time(end + round(y * SECOND) * (1 if op == "+" else -1))
        if op == "+" and start is not None and x is not None:
            return time(start + round(x * SECOND))
    except ArithmeticError:
        pass
    return None


def _is_date(value: Any) -> bool:
    return type(value) is str and len(value) == len("2024-05-01") and instant(value, Time) is not None


def _on_the_calendar(op: str, time: type[Time], a: Any, b: Any) -> Any:
    """Every day has 24 hours there, as in UTC, also where the clocks change. After whole days, a date is a date."""
    if op == "-" and _is_date(a) and _is_date(b):
        return (date.fromisoformat(a) - date.fromisoformat(b)).days * (DAY // SECOND)
    day, seconds = (a, number(b)) if _is_date(a) else (b, number(a) if op == "+" else None)
    if seconds is None or op not in "+-":
        return None
    moved = datetime.fromisoformat(day) + timedelta(seconds=seconds if op == "+" else -seconds)
    return time(instant(moved.isoformat(), time) or 0) if seconds % (DAY // SECOND) else moved.date().isoformat()


def _round(value: Number, places: Number = 0) -> Number | None:
    """Halves go away from zero, as in SQL."""
    if abs(places) > 400 or abs(value) > 10**400:
        return None
    rounded = Decimal(str(value)).quantize(Decimal(1).scaleb(-int(places)), ROUND_HALF_UP, _WIDE)
    return int(rounded) if places <= 0 or type(value) is int else float(rounded)


def _power(base: Number, exponent: Number) -> Number | None:
    if exponent % 1 or not base:
        return math.pow(base, exponent)
    return None if abs(exponent * math.log2(abs(base))) > MOST_BITS else calculate("**", base, exponent)


def _mod(x: Number, y: Number) -> Number:
    """It has the sign of `x`."""
    remainder = _WIDE.remainder(Decimal(str(x)), Decimal(str(y)))
    return int(remainder) if type(x) is type(y) is int else float(remainder) + 0.0


def _turn(before: Number, after: Number) -> Number:
    """To the right is positive, and so is turning right round."""
    degrees = _mod(calculate("-", after, before), 360)
    return calculate("-", degrees, 360 * ((degrees > 180) - (degrees <= -180)))


def _of_numbers(function: Callable[..., Number | None]) -> Callable[..., Number | None]:
    def call(*values: Any) -> Number | None:
        numbers = list(map(number, values))
        try:
            return None if None in numbers or (result := function(*numbers)) is None else finite(result)
        except (ArithmeticError, ValueError):
            return None

    return call


_FUNCTIONS: dict[str, Callable[..., Number | None]] = {
    "ABS": abs,
    "ROUND": _round,
    "POWER": _power,
    "MOD": _mod,
    "TURN": _turn,
    "LN": math.log,
    **{
        function.__name__.upper(): function
        for function in (math.sqrt, math.exp, math.floor, math.ceil, math.sin, math.cos, math.radians, math.degrees)
    },
    "ATAN2": math.atan2,
}
NUMERIC = {name: _of_numbers(function) for name, function in _FUNCTIONS.items()}
