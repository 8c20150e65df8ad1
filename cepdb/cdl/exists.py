"""The part of an EXISTS that an index of the zones can serve."""

from typing import NamedTuple

from cepdb.cdl.errors import CdlError
from cepdb.cdl.expression import Expr
from cepdb.cdl.vocabulary import TOPOLOGY


class Reach(NamedTuple):
    """A zone can pass only if it has this relation to the shape."""

    relation: str
    shape: Expr
    distance: Expr | None


def reach_of(exists: Expr) -> Reach:
    if reach := next(filter(None, map(_reach, exists.args[0].parts())), None):
        return reach
    zone = exists.value
    hint = f"add a part such as INSIDE(p, {zone}) or NEAR(p, {zone}, 500 m), joined with AND"
    raise CdlError(f"this EXISTS does not say how {zone} lies to one event", exists.at, hint)


def _reach(part: Expr) -> Reach | None:
    op, args = part.op, part.args
    if op in (">", ">="):
        op, args = "<", args[::-1]
    if op in ("<", "<=") and args[0].op == "DISTANCE":
        op, args = "NEAR", (*args[0].args, args[1])
    if op != "NEAR" and (op not in TOPOLOGY or op == "DISJOINT"):
        return None
    distance = args[2] if op == "NEAR" else None
    if distance and distance.names() and _names_the_zone(distance):
        return None
    for zone, shape in (args[:2], args[1::-1]):
        if zone.op == "any" and not _names_the_zone(shape) and len(shape.events()) == 1:
            return Reach("NEAR" if distance else "INTERSECTS", shape, distance)
    return None


def _names_the_zone(expr: Expr) -> bool:
    return any(node.op == "any" for node in expr.walk())
