"""The distances and bearings between a match's events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from cepdb.cdl import Rule, canonical_name
from cepdb.cdl.rule import Branch
from cepdb.space import Point, Space
from cepdb.space.compass import DIRECTIONS, sector
from cepdb.store.public.overview_records import Part, StoredEvent

_DIRECTED = (*DIRECTIONS, "BEARING")


@dataclass(frozen=True)
class Leg:
    """From one event to another, by their ids. Two events in one place have no bearing."""

    start: int
    end: int
    line: tuple[Point, Point]
    metres: float
    bearing: float | None
    direction: str | None


def legs(space: Space, rule: Rule | None, events: Sequence[StoredEvent], parts: Sequence[Part]) -> list[Leg]:
    """From each located event to the next, except that a direction which the rule tests is taken its way round."""
    shapes = {event.id: shape for event in events if (shape := space.from_shapely(event.geom)) is not None}
    pairs = {frozenset(pair): pair for pair in pairwise(shapes)}
    for branch in rule.branches if rule else ():
        pairs |= {frozenset(pair): pair for pair in _directed(branch, events, parts) if shapes.keys() >= set(pair)}
    found = []
    for start, end in pairs.values():
        a, b = shapes[start], shapes[end]
        bearing = space.bearing(a, b)
        direction = None if bearing is None else DIRECTIONS[int(sector(bearing))]
        found.append(Leg(start, end, (space.centroid(a), space.centroid(b)), space.distance(a, b), bearing, direction))
    return found


def bound_events(branch: Branch, events: Sequence[StoredEvent], parts: Sequence[Part]) -> dict[str, list[int]]:
    """The ids that each of a branch's variables holds, where that can be told. An unnamed one is known by its type."""
    types = {event.id: canonical_name(event.type) for event in events}
    bound = {}
    for member in branch.members:
        if not member.variable.startswith("#"):
            bound[member.variable] = [part.event_id for part in parts if part.variable == member.variable]
            continue
        ids = [part.event_id for part in parts if part.variable is None and types.get(part.event_id) == member.type]
        alike = [other for other in branch.members if other.variable.startswith("#") and other.type == member.type]
        if alike == [member]:
            bound[member.variable] = ids
        elif len(alike) == len(ids):  # Parts are listed in the order in which their variables are written.
            bound[member.variable] = [ids[alike.index(member)]]
    return {variable: ids for variable, ids in bound.items() if ids}


def _directed(branch: Branch, events: Sequence[StoredEvent], parts: Sequence[Part]) -> Iterator[tuple[int, int]]:
    """The pairs of events whose direction the branch tests."""
    bound = {variable: ids[0] for variable, ids in bound_events(branch, events, parts).items() if len(ids) == 1}
    for node in (node for test in branch.tests for node in test.walk()):
        if node.op in _DIRECTED and all(operand.op == "var" and operand.value in bound for operand in node.args):
            yield bound[node.args[0].value], bound[node.args[1].value]
