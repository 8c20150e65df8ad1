"""Events of every kind, and the one order that they are in.

An order is a tuple of steps. What an event gives rise to has that event's order and one more step, so it sorts
directly after it, depth first.
"""

from dataclasses import dataclass

import shapely

from tests.reference.feed import SECOND

STORED, DEADLINE = 0, 1
FENCE, COMPOSITE = 0, 1


def canonical(name):
    return name.upper().replace("_", "-").replace(" ", "-")


@dataclass(frozen=True, eq=False)
class Zone:
    name: str
    geom: object
    attrs: dict


@dataclass(frozen=True, eq=False)
class Occurrence:
    order: tuple
    type: str
    attrs: dict
    geom: object
    sources: tuple
    """The orders of the stored events that it is made of."""
    started: int
    pieces: frozenset
    """What a match of it collects: geometries, each with the order of the stored event that it counts for."""
    zone: Zone | None = None
    report: "Occurrence | None" = None
    """What a fence or a zone relation made it of."""
    since: int | None = None
    way: tuple = ()
    """For ENTER, EXIT and CROSS in a zone, that from the report before."""
    previous: "Occurrence | None" = None
    previous_of_any: "Occurrence | None" = None
    """What PREV gives under a variable of any type."""

    @property
    def time(self):
        return self.order[0][0]

    @property
    def indexes(self):
        return tuple(source[0][2] for source in self.sources)

    @property
    def is_stored(self):
        """It is no rule's match, nor made of one."""
        return self.sources == ((self.report or self).order,)

    def is_a(self, kind):
        return self.is_stored if kind == "*" else self.type == kind

    def is_same(self, other):
        """A report is the same event as what is made of it. Two that are made of one report are different."""
        return self is other or self.report is other or other.report is self

    def __lt__(self, other):
        return self.order < other.order


def stored(index, event):
    time = round(event["t"] * SECOND)
    order = ((time, STORED, index),)
    geom = shapely.from_wkt(event.get("geom"))
    return Occurrence(
        order, canonical(event["type"]), event.get("attrs", {}), geom, (order,), time, frozenset({(order, geom)})
    )


def zone(given):
    return Zone(given["name"], shapely.from_wkt(given["geom"]), {**given.get("attrs", {}), "name": given["name"]})
