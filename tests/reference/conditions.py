"""Conditions and values, with SQL's NULL as None. Times are seconds.

A binding maps each event variable to a tuple of events, and each zone variable to a tuple of one zone. In an episode,
it also has that under `EPISODE`.
"""

import operator
import re
from fractions import Fraction
from itertools import pairwise
from statistics import stdev

import shapely

from tests.reference import geometry
from tests.reference.feed import SECOND

LEFT_OUT, EPISODE = object(), object()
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
    "ROUND": lambda item, digits=0: round(item, int(digits)),
}
AGGREGATES = {
    "COUNT": len,
    "COUNT_DISTINCT": lambda values: len(set(map(as_key, values))),
    "SUM": lambda values: _inexact(sum(map(_exact, values))) if values else None,
    "AVG": lambda values: _inexact(sum(map(_exact, values)) / len(values)) if values else None,
    "STDDEV": lambda values: stdev(values) if values[1:] else None,
    "MIN": lambda values: min(values, key=number, default=None),
    "MAX": lambda values: max(values, key=number, default=None),
    "FIRST": lambda values: values[0] if values else None,
    "LAST": lambda values: values[-1] if values else None,
    "RISING": lambda values: all(_compare("<", *pair) for pair in pairwise(values)) if values else None,
    "FALLING": lambda values: all(_compare(">", *pair) for pair in pairwise(values)) if values else None,
    "PATH": lambda events: geometry.path([event.geom for event in events]),
    "POINTS": lambda events: geometry.collect(event.geom and event.geom.centroid for event in events),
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


def _exact(item):
    """A decimal as it was typed."""
    return Fraction(str(item))


def _inexact(result):
    return None if result is None else (int if result.denominator == 1 else float)(result)


def microseconds(seconds):
    """A computed length of time. A negative one counts as 0."""
    return None if number(seconds) is None else max(0, round(number(seconds) * SECOND))


def as_key(item):
    """`'42'`, `42` and `42.0` are one key."""
    return (type(item).__name__, item) if number(item) is None else number(item)


def named(expr, in_aggregates=True):
    """The variables of the pattern that it names."""
    if expr.op in AGGREGATES and not in_aggregates:
        return set()
    inner = set().union(*(named(arg, in_aggregates) for arg in expr.args))
    return {expr.value} if expr.op == "var" else inner - {expr.value} if expr.op == "EXISTS" else inner


def passes(part, binding, zones):
    """One that tests each event of an empty group does."""
    is_vacuous = any(binding.get(name) == () for name in named(part, in_aggregates=False))
    return is_vacuous or _truth(part, binding, zones) in (True, LEFT_OUT)


def _truth(expr, binding, zones):
    """A test that names a variable with no events is left out of the AND or OR around it."""
    if expr.op not in ("and", "or", "not"):
        if not named(expr) <= binding.keys():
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
    are_numbers = op not in ("=", "!=") and None not in (number(left), number(right))
    if are_numbers or not (type(left) is type(right) and isinstance(left, str | bool)):
        left, right = number(left), number(right)
    return None if left is None or right is None else COMPARISONS[op](left, right)


def value(expr, binding, zones):
    op = expr.op
    if op in ("and", "or", "not"):
        return None if (truth := _truth(expr, binding, zones)) is LEFT_OUT else truth
    if op in ("COUNT", "DURATION", "PHASE") and not expr.args:
        return binding[EPISODE].figure(op)
    if op in AGGREGATES:
        return _aggregate(op, expr.args[0], binding, zones)
    if op == "EXISTS":
        return any(value(expr.args[0], {**binding, expr.value: (zone,)}, zones) is True for zone in zones)
    args = [value(arg, binding, zones) for arg in expr.args]
    match op:
        case "const":
            return expr.value
        case "var":
            return (binding.get(expr.value) or [None])[-1]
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
        return None if None in numbers else _inexact(ARITHMETIC[op](*map(_exact, numbers)))
    match op:
        case "attr":
            return attribute(args[0].attrs, expr.value)
        case "TIME":
            return args[0].time / SECOND
        case "START":
            return args[0].started / SECOND
        case "SINCE":
            return args[0].since / SECOND
        case "PREV":
            return args[0].previous
        case "LENGTH":
            return geometry.length(args[0])
        case "CENTROID":
            return args[0].centroid
        case "LAT":
            return args[0].y
        case "ZONE":
            return next((zone for zone in zones if zone.name == args[0]), None)
        case "GEOMETRY":
            return shapely.from_wkt(args[0])
    return _spatial(op, *args)


def _aggregate(op, expr, binding, zones):
    if EPISODE in binding:
        each = [way.binding for way in binding[EPISODE].ways]
    else:
        (name,) = named(expr)
        each = [{name: (event,)} for event in binding.get(name, ())]
    values = [value(expr, one, zones) for one in each]
    return AGGREGATES[op]([item for item in values if item is not None or op in ("FIRST", "LAST")])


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
