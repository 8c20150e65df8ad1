"""The distances and bearings between a match's events."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from cepdb.cdl import Rule
from cepdb.space import Point, Space
from cepdb.space.compass import DIRECTIONS, sector
from cepdb.store.overview_records import Part, StoredEvent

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
    bound = {part.variable: part.event_id for part in parts if part.event_id in shapes}
    pairs = {frozenset(pair): pair for pair in pairwise(shapes)}
    for first, second in _directed(rule) if rule else ():
        if first in bound and second in bound:
            pairs[frozenset((bound[first], bound[second]))] = bound[first], bound[second]
    found = []
    for start, end in pairs.values():
        a, b = shapes[start], shapes[end]
        bearing = space.bearing(a, b)
        direction = None if bearing is None else DIRECTIONS[int(sector(bearing))]
        found.append(Leg(start, end, (space.centroid(a), space.centroid(b)), space.distance(a, b), bearing, direction))
    return found


def _directed(rule: Rule) -> Iterator[tuple[str, str]]:
    for node in (node for branch in rule.branches for test in branch.tests for node in test.walk()):
        if node.op in _DIRECTED and all(operand.op == "var" for operand in node.args):
            yield node.args[0].value, node.args[1].value
