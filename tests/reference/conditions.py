"""Conditions and values, with SQL's NULL as None. Times are seconds.

A binding maps each event variable to a tuple of events, and each zone variable to a tuple of one zone.
"""

import operator
import re
from itertools import pairwise

import shapely

from tests.reference import geometry
from tests.reference.feed import SECOND

LEFT_OUT = object()
NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")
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
}
AGGREGATES = {
    "COUNT": len,
    "COUNT_DISTINCT": lambda values: len(set(map(as_key, values))),
    "SUM": lambda values: sum(values) if values else None,
    "AVG": lambda values: sum(values) / len(values) if values else None,
    "MIN": lambda values: min(values, default=None),
    "MAX": lambda values: max(values, default=None),
    "FIRST": lambda values: values[0] if values else None,
    "LAST": lambda values: values[-1] if values else None,
    "RISING": lambda values: all(left < right for left, right in pairwise(values)),
    "FALLING": lambda values: all(left > right for left, right in pairwise(values)),
}


def attribute(attrs, path):
    for name in path:
        if not isinstance(attrs, dict):
            return None
        attrs = attrs.get(name, {key.casefold(): item for key, item in attrs.items()}.get(name.casefold()))
    return attrs


def number(item):
    if isinstance(item, str):
        return (float if "." in item else int)(item) if NUMBER.fullmatch(item) else None
    return item if type(item) in (int, float) else None


def as_key(item):
    """`'42'`, `42` and `42.0` are one key."""
    return (type(item).__name__, item) if number(item) is None else number(item)


def named_outside_aggregates(expr):
    if expr.op in AGGREGATES:
        return set()
    return {expr.value} if expr.op == "var" else set().union(*map(named_outside_aggregates, expr.args))


def passes(part, binding, zones):
    return _truth(part, binding, zones) in (True, LEFT_OUT)


def _truth(expr, binding, zones):
    """A test that names a variable with no events is left out of the AND or OR around it."""
    if expr.op not in ("and", "or", "not"):
        if not expr.names() <= binding.keys():
            return LEFT_OUT
        result = value(expr, binding, zones)
        return result if isinstance(result, bool) else None
    truths = [truth for arg in expr.args if (truth := _truth(arg, binding, zones)) is not LEFT_OUT]
    if not truths:
        return LEFT_OUT
    if expr.op == "not":
        return None if truths[0] is None else not truths[0]
    return _join(truths, decisive=expr.op == "or")


def _join(truths, decisive):
    return decisive if decisive in truths else None if None in truths else not decisive


def _compare(op, left, right):
    if not (type(left) is type(right) and isinstance(left, str | bool)):
        left, right = number(left), number(right)
    return None if left is None or right is None else COMPARISONS[op](left, right)


def value(expr, binding, zones):
    op = expr.op
    if op in ("and", "or", "not"):
        return None if (truth := _truth(expr, binding, zones)) is LEFT_OUT else truth
    if op in AGGREGATES:
        (name,) = expr.names()
        values = [value(expr.args[0], {name: (event,)}, zones) for event in binding.get(name, ())]
        return AGGREGATES[op]([item for item in values if item is not None])
    args = [value(arg, binding, zones) for arg in expr.args]
    match op:
        case "const":
            return expr.value
        case "var":
            return binding.get(expr.value, [None])[-1]
        case "is null":
            return args[0] is None
        case "in":
            return _join([_compare("=", args[0], choice) for choice in args[1:]], decisive=True)
        case "COALESCE":
            return next((arg for arg in args if arg is not None), None)
    if any(arg is None for arg in args):
        return None
    if op in COMPARISONS:
        return _compare(op, *args)
    if op in ARITHMETIC:
        numbers = [number(arg) for arg in args]
        return None if None in numbers else ARITHMETIC[op](*numbers)
    match op:
        case "attr":
            return attribute(args[0].attrs, expr.value)
        case "TIME":
            return args[0].time / SECOND
        case "START":
            return args[0].started / SECOND
        case "ZONE":
            return next((zone for zone in zones if zone.name == args[0]), None)
        case "GEOMETRY":
            return shapely.from_wkt(args[0])
    return _spatial(op, *args)


def _spatial(op, first, second, metres=None):
    shapes = [getattr(item, "geom", item) for item in (first, second)]
    if None in shapes:
        return None
    match op:
        case "DISTANCE":
            return geometry.distance(*shapes)
        case "BEARING":
            return geometry.bearing(*shapes)
        case "SPEED":
            elapsed = abs(second.time - first.time) / SECOND
            return geometry.distance(*shapes) / elapsed if elapsed else None
    return geometry.holds(op, *shapes, metres)
