"""Arithmetic that agrees with PostgreSQL's `numeric`: 20.4 - 20.1 is 0.3.

A decimal of up to 15 digits is the shortest spelling of its float. So it can be taken back from that, and the float
nearest to the exact result compares as that result would.
"""

import operator
from collections.abc import Callable
from decimal import Context, Decimal
from typing import Any

Number = int | float

_LONGEST_TYPED = 17
"""In characters. A float with a longer spelling was computed, and gains nothing by being taken as a decimal."""
_EXACT = Context(prec=60)
_OPERATIONS: dict[str, tuple[Callable[[Any, Any], Any], Callable[[Decimal, Decimal], Decimal]]] = {
    "+": (operator.add, _EXACT.add),
    "-": (operator.sub, _EXACT.subtract),
    "*": (operator.mul, _EXACT.multiply),
    "/": (operator.truediv, _EXACT.divide),
    "**": (operator.pow, _EXACT.power),
}


def calculate(op: str, x: Number, y: Number) -> Number:
    """May raise ArithmeticError, or give an infinity."""
    in_binary, in_decimal = _OPERATIONS[op]
    result: Number
    if type(x) is type(y) is int:
        result = x // y if op == "/" and x % y == 0 else in_binary(x, y)
    elif len(a := repr(x)) - (x < 0) > _LONGEST_TYPED or len(b := repr(y)) - (y < 0) > _LONGEST_TYPED:
        result = in_binary(x, y)
    else:
        result = float(in_decimal(Decimal(a), Decimal(b)))
    return result
