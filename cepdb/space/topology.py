"""The relations that need no measuring. They are planar in both spaces, as for PostGIS's geometry type."""

from collections.abc import Callable
from typing import Any

import numpy as np
import shapely
from shapely.errors import GEOSException

from cepdb.space.arrays import Flags, Shapes
from cepdb.space.geom import Geom, shape_of

_PREDICATES: dict[str, Callable[[Any, Any], Any]] = {
    "INSIDE": shapely.covered_by,
    "CONTAINS": shapely.covers,
    "INTERSECTS": shapely.intersects,
    "DISJOINT": shapely.disjoint,
    "TOUCHES": shapely.touches,
    "OVERLAPS": shapely.overlaps,
    "CROSSES": shapely.crosses,
    "EQUALS": shapely.equals,
}
_CONVERSES = {"INSIDE": "CONTAINS", "CONTAINS": "INSIDE"}
# From a point, these ask only whether it meets the other shape.
_DECIDED_BY_MEETING = ("INSIDE", "INTERSECTS", "DISJOINT")


def relation(name: str) -> Callable[[Geom, Geom], bool | None]:
    converse = _converse(name)
    first_point, second_point = name in _DECIDED_BY_MEETING, _CONVERSES.get(name, name) in _DECIDED_BY_MEETING
    wanted = name != "DISJOINT"

    def holds(a: Geom, b: Geom) -> bool | None:
        if (first_point and isinstance(a, tuple)) or (second_point and isinstance(b, tuple)):
            return meets(a, b) == wanted
        try:
            return bool(converse(shape_of(b), shape_of(a)))
        except GEOSException:
            return None

    return holds


def meets(a: Geom, b: Geom) -> bool:
    """ST_Intersects, which has an answer even for invalid shapes."""
    if not isinstance(a, tuple):
        return meets(b, a) if isinstance(b, tuple) else bool(shapely.intersects(b.shape, a.shape))
    if isinstance(b, tuple):
        return a == b
    west, south, east, north = b.bounds
    return west <= a[0] <= east and south <= a[1] <= north and bool(shapely.intersects_xy(b.shape, *a))


def hold(name: str, shapes: Shapes, zones: Shapes) -> Flags:
    """Whether the relation holds from each shape to its zone. It does not where GEOS has no answer."""
    try:
        return np.asarray(_converse(name)(zones, shapes))
    except GEOSException:
        if len(shapes) == 1:
            return np.zeros(1, dtype=bool)
        half = len(shapes) // 2
        return np.concatenate([hold(name, shapes[:half], zones[:half]), hold(name, shapes[half:], zones[half:])])


def _converse(name: str) -> Callable[[Any, Any], Any]:
    """The predicate with its operands swapped: only the first gains from being prepared, and zones come second."""
    return _PREDICATES[_CONVERSES.get(name, name)]
