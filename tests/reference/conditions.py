"""Conditions and values, with SQL's NULL as None.

A binding maps each event variable to a tuple of events, and each zone variable to a tuple of one zone. In an episode,
it also has that under `EPISODE`, and under PATTERN it has the labelled rows under `ROWS`.
"""

from dataclasses import dataclass, field
from functools import cmp_to_key
from itertools import pairwise
from math import floor
from statistics import stdev

import numpy as np
import shapely

from tests.reference import geometry, values
from tests.reference.feed import SECOND
from tests.reference.occurrences import Occurrence, canonical
from tests.reference.values import Time, as_key, compare, exact, inexact

LEFT_OUT, EPISODE, ROWS = object(), object(), object()
_RANK = cmp_to_key(lambda left, right: compare(">", left, right) - compare("<", left, right))
AGGREGATES = {
    "COUNT": len,
    "COUNT_DISTINCT": lambda items: len(set(map(as_key, items))),
    "SUM": lambda items: inexact(_total(items)) if items else None,
    "AVG": lambda items: _mean(items) if items else None,
    "MEDIAN": lambda items: _percentile(items, 0.5),
    "PERCENTILE": lambda items, share: _percentile(items, share),
    "MIN_BY": lambda pairs: min(pairs, key=lambda pair: _RANK(pair[1]), default=[None])[0],
    "MAX_BY": lambda pairs: max(pairs, key=lambda pair: _RANK(pair[1]), default=[None])[0],
    "STDDEV": lambda items: stdev(items) if items[1:] else None,
    "MIN": lambda items: min(items, key=_RANK, default=None),
    "MAX": lambda items: max(items, key=_RANK, default=None),
    "FIRST": lambda items: items[0] if items else None,
    "LAST": lambda items: items[-1] if items else None,
    "LIST": list,
    "RISING": lambda items: _steady("<", items),
    "FALLING": lambda items: _steady(">", items),
    "PATH": lambda events: geometry.path([event.geom for event in events]),
    "POINTS": lambda events: geometry.collect(event.geom and event.geom.centroid for event in events),
}


@dataclass(frozen=True)
class World:
    """What rules read besides events."""

    zones: list = field(default_factory=list)
    lookups: dict = field(default_factory=dict)
    of_any_type: set = field(default_factory=set)
    """The variables that are written as `(* e)`."""
    per: list = field(default_factory=list)
    kept: list = field(default_factory=list)
    """The rule's key, and the events that it does not ignore."""


def attribute(attrs, path):
    for name in path:
        if not isinstance(attrs, dict):
            return None
        attrs = attrs.get(name, {key.casefold(): item for key, item in attrs.items()}.get(name.casefold()))
    return attrs


def named(expr, in_aggregates=True):
    """The variables of the pattern that it names."""
    if expr.op in AGGREGATES and not in_aggregates:
        return set()
    inner = set().union(*(named(arg, in_aggregates) for arg in expr.args))
    return {expr.value} if expr.op == "var" else inner - {expr.value} if expr.op == "EXISTS" else inner


def passes(part, binding, world):
    """One that tests each event of an empty group does."""
    is_vacuous = any(binding.get(name) == () for name in named(part, in_aggregates=False))
    return is_vacuous or _truth(part, binding, world) in (True, LEFT_OUT)


def _truth(expr, binding, world):
    """A test that names a variable with no events is left out of the AND or OR around it."""
    if expr.op not in ("and", "or", "not"):
        if not named(expr) <= binding.keys():
            return LEFT_OUT
        result = value(expr, binding, world)
        return result if isinstance(result, bool) else None
    truths = [truth for arg in expr.args if (truth := _truth(arg, binding, world)) is not LEFT_OUT]
    if not truths:
        return LEFT_OUT
    if expr.op == "not":
        return None if truths[0] is None else not truths[0]
    return _join(truths, decisive=expr.op == "or")


def _join(truths, decisive):
    return decisive if decisive in truths else None if None in truths else not decisive


def value(expr, binding, world):
    if ROWS in binding:
        expr, binding = binding[ROWS].filled(expr, world), {}
    op = expr.op
    if op in ("and", "or", "not"):
        return None if (truth := _truth(expr, binding, world)) is LEFT_OUT else truth
    if op in ("COUNT", "DURATION", "PHASE", "PERIOD") and not expr.args:
        return binding[EPISODE].figure(op)
    if op in AGGREGATES:
        return _aggregate(expr, binding, world)
    if op == "EXISTS":
        return any(value(expr.args[0], {**binding, expr.value: (zone,)}, world) is True for zone in world.zones)
    args = [value(arg, binding, world) for arg in expr.args]
    match op:
        case "const":
            return expr.value
        case "var":
            return (binding.get(expr.value) or [None])[-1]
        case "is null":
            return args[0] is None
        case "in":
            choices = [choice for arg in args[1:] for choice in (arg if isinstance(arg, list) else [arg])]
            return _join([compare("=", args[0], choice) for choice in choices], decisive=True)
        case "case":
            return next((then for when, then in zip(args[:-1:2], args[1::2], strict=True) if when is True), args[-1])
        case "CONCAT":
            return "".join(str(arg) for arg in args if arg is not None)
        case "NULLIF":
            return None if compare("=", *args) else args[0]
        case "COALESCE":
            return next((arg for arg in args if arg is not None), None)
    if any(arg is None for arg in args):
        return None
    if op in values.COMPARISONS:
        return compare(op, *(map(canonical, args) if any(arg.op == "TYPE" for arg in expr.args) else args))
    if op in values.ARITHMETIC:
        return values.calculate(op, *args)
    if op in values.CALENDAR:
        return values.calendar(op, Time(args[0].time) if isinstance(args[0], Occurrence) else args[0], *args[1:])
    if op in values.FUNCTIONS:
        return values.FUNCTIONS[op](*args)
    match op:
        case "figure":
            return expr.value.of(world, *args)
        case "attr":
            return attribute(getattr(args[0], "attrs", args[0]), expr.value)
        case "TIME":
            return Time(args[0].time)
        case "START":
            return Time(args[0].started)
        case "ETA":
            return geometry.arrival(args[0].geom, args[1], args[2], args[3].geom)
        case "ALONG":
            return args[0].geom and geometry.along(args[0].geom, args[1].geom)
        case "CROSSING":
            return args[0].way[0].event()
        case "SINCE":
            return Time(args[0].since)
        case "TYPE":
            return args[0].type
        case "ID":
            return args[0].indexes[0] + 1 if args[0].is_stored else None
        case "NUMBER":
            return values.number(args[0])
        case "LOOKUP":
            return next((row for key, row in world.lookups[args[0]].items() if as_key(key) == as_key(args[1])), None)
        case "PREV":
            return args[0].previous_of_any if named(expr) & world.of_any_type else args[0].previous
        case "LENGTH":
            return geometry.length(args[0])
        case "CENTROID":
            return (shape := getattr(args[0], "geom", args[0])) and shape.centroid
        case "LON":
            return args[0].geom.x if args[0].geom else None
        case "LAT":
            return args[0].y
        case "ZONE":
            return next((zone for zone in world.zones if zone.name == args[0]), None)
        case "GEOMETRY":
            return shapely.from_wkt(args[0])
    return _spatial(op, *args)


def _aggregate(expr, binding, world):
    if EPISODE in binding:
        each = [way.binding for way in binding[EPISODE].ways]
    else:
        (name,) = named(expr)
        each = [{name: (event,)} for event in binding.get(name, ())]
    return aggregated(expr, [taken(expr, one, world) for one in each])


def taken(aggregate, binding, world):
    """What it takes from one event."""
    first, *others = (value(arg, binding, world) for arg in aggregate.args)
    if aggregate.op in ("MIN_BY", "MAX_BY"):
        return None if others == [None] else (first, *others)
    return first


def aggregated(aggregate, items):
    op = aggregate.op
    items = [item for item in items if item is not None or op in ("FIRST", "LAST", "RISING", "FALLING")]
    return AGGREGATES[op](items, aggregate.args[1].value) if op == "PERCENTILE" else AGGREGATES[op](items)


def _total(items):
    return sum(int(item) if isinstance(item, bool) else exact(item) for item in items)


def _mean(items):
    if times := list(filter(None, map(values.time, items))):
        return Time(floor(_total([time.microseconds for time in times]) / len(times) + exact(0.5)))
    return inexact(_total(items) / exact(len(items)))


def _percentile(items, share):
    return float(np.percentile(list(map(values.number, items)), 100 * share)) if items else None


def _steady(op, items):
    verdicts = [compare(op, *pair) for pair in pairwise(items)]
    return False if False in verdicts else None if None in verdicts or items in ([], [None]) else True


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
