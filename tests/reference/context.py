"""IGNORE, OVER, AMONG and PREV with a key. Each looks through all the events that its rule has kept."""

from dataclasses import dataclass, replace
from functools import partial

from cepdb.cdl.expression import Expr
from tests.reference import geometry
from tests.reference.conditions import AGGREGATES, aggregated, attribute, named, taken, value
from tests.reference.values import as_key


@dataclass(frozen=True, eq=False)
class Figure:
    """The value of a `figure`. Its arguments are the variables that it needs."""

    written: Expr
    of: object
    """From the world and the bound arguments to the result."""


def with_figures(statement, subject):
    """With each OVER, each PREV that has a key and each aggregate of a group as a `figure`."""
    groups = {among.variable: among for among in statement.amongs}

    def changed(expr):
        expr = replace(expr, args=tuple(map(changed, expr.args)))
        if expr.op == "PREV" and expr.value:
            return Expr("figure", Figure(expr, partial(_previous, expr)), expr.args)
        if expr.op in AGGREGATES and (members := named(expr) & groups.keys()):
            (owner,) = named(expr) - members - statement.zones or [subject]
            gathered = partial(_gathered, statement, expr, groups[min(members)], changed)
            return Expr("figure", Figure(expr, gathered), (Expr("var", owner),))
        return expr

    def overs(expr):
        if expr.op != "OVER":
            return replace(expr, args=tuple(map(overs, expr.args)))
        aggregate = replace(expr.args[0], args=tuple(changed(overs(arg)) for arg in expr.args[0].args))
        return Expr(
            "figure", Figure(expr, partial(_over, aggregate, expr.value)), (Expr("var", min(named(aggregate))),)
        )

    statement = statement.map(overs)
    groups = {among.variable: among for among in statement.amongs}
    return statement.map(changed)


def is_ignored(statement, event, world):
    """It is the last of `world.kept` for now."""
    return any(
        event.is_a(ignore.type)
        and (ignore.only_if is None or value(ignore.only_if, {ignore.variable: (event,)}, world) is True)
        for ignore in statement.ignores
    )


def key(event, paths):
    values = [attribute(event.attrs, path) for path in paths]
    return None if None in values else tuple(map(as_key, values))


def _up_to(event, expr, paths, world):
    """The kept events of its type and key, itself last. None if it lacks the key."""
    kind, own = "*" if named(expr) & world.of_any_type else event.type, key(event, paths)
    earlier = (other for other in world.kept if other.order <= (event.report or event).order and other.is_a(kind))
    return None if own is None else [other for other in earlier if key(other, paths) == own]


def _previous(call, world, event):
    return [None, None, *(_up_to(event, call, call.value, world) or ())][-2]


def _over(aggregate, span, world, event):
    if (window := _up_to(event, aggregate, span.key or world.per, world)) is None:
        return None
    if span.events:
        window = window[-span.events :]
    elif span.duration is not None:
        window = [other for other in window if event.time - other.time <= span.duration]
    (name,) = named(aggregate)
    return aggregated(aggregate, [taken(aggregate, {name: (other,)}, world) for other in window])


def _gathered(statement, aggregate, among, changed, world, match):
    latest = {key(e, among.per): e for e in world.kept if e.is_a(among.type) and e.order <= match.order}
    latest.pop(None, None)
    own = dict.fromkeys([*statement.homes, *statement.labels], (match,))
    own |= dict.fromkeys(statement.zones, (match.zone,) if match.zone else ())
    group = [
        event
        for _, event in sorted(latest.items(), key=lambda item: [(type(part) is tuple, part) for part in item[0]])
        if match.time - event.time <= among.within
        and (among.only_if is None or value(changed(among.only_if), own | {among.variable: (event,)}, world) is True)
    ]
    if among.linked is not None:
        chain = []
        for _ in group:
            ends = (match, *chain)
            chain = [e for e in group if any(geometry.holds("NEAR", e.geom, end.geom, among.linked) for end in ends)]
        group = chain
    return aggregated(aggregate, [taken(aggregate, own | {among.variable: (event,)}, world) for event in group])
