"""Relations and measures in longitude and latitude, straight from Shapely and pyproj."""

from functools import lru_cache

import numpy as np
import shapely
from pyproj import Geod
from shapely.ops import substring

WGS84 = Geod(ellps="WGS84")
DIRECTIONS = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")
TOPOLOGY = {
    "INSIDE": shapely.covered_by,
    "CONTAINS": shapely.covers,
    "INTERSECTS": shapely.intersects,
    "DISJOINT": shapely.disjoint,
    "TOUCHES": shapely.touches,
    "OVERLAPS": shapely.overlaps,
    "CROSSES": shapely.crosses,
    "EQUALS": shapely.equals,
}
RELATIONS = (*DIRECTIONS, "NEAR", "FAR", *TOPOLOGY)


def collect(geometries):
    present = [geometry for geometry in geometries if geometry is not None]
    if len(present) < 2:
        return present[0] if present else None
    if all(geometry.geom_type == "Point" for geometry in present):
        return shapely.MultiPoint(present)
    return shapely.GeometryCollection(present)


def path(geometries):
    """One point is a path too."""
    points = [geometry.centroid for geometry in geometries if geometry is not None]
    return shapely.LineString(points) if len(set(points)) > 1 else next(iter(points), None)


def length(shape):
    return WGS84.geometry_length(shape)


def arrival(point, speed, course, shape):
    """From the place at each second of a day."""
    if point is None:
        return None
    seconds = np.arange(86_401)
    xs, ys, _ = WGS84.fwd(*(np.full(len(seconds), value) for value in (point.x, point.y, course)), seconds * speed)
    return next(iter(np.flatnonzero(shapely.intersects_xy(shape, xs, ys)).tolist()), None)


def along(point, line):
    return length(substring(line, 0, line.project(point)))


@lru_cache(maxsize=50_000)
def holds(relation, first, second, metres=None):
    if first is None or second is None:
        return None
    if relation in TOPOLOGY:
        return bool(TOPOLOGY[relation](*_unwrapped(first, second)))
    if relation in DIRECTIONS:
        angle = bearing(first, second)
        return angle is not None and DIRECTIONS[int((angle + 22.5) % 360 // 45)] == relation
    return (distance(first, second) <= metres) == (relation == "NEAR")


def bearing(first, second):
    start, end = (shape.centroid for shape in _unwrapped(first, second))
    angle, _, metres = WGS84.inv(start.x, start.y, end.x, end.y)
    return angle % 360 if metres else None


def distance(first, second):
    first, second = _unwrapped(first, second)
    if first.intersects(second):
        return 0.0
    if shapely.get_dimensions(first) > 0 and shapely.get_dimensions(second) == 0:
        first, second = second, first
    pairs = [(first, second)] if shapely.get_dimensions(first) == 0 else [(first, second), (second, first)]
    return min(_from_vertex(vertex, other) for shape, other in pairs for vertex in shapely.get_coordinates(shape))


def _from_vertex(vertex, shape):
    """Redraw the shape at its true bearings and distances from the vertex, and measure on that plane."""

    def redraw(points):
        angles, _, metres = WGS84.inv(*np.broadcast_to(vertex, points.shape).T.tolist(), *points.T.tolist())
        return np.column_stack([np.sin(np.radians(angles)) * metres, np.cos(np.radians(angles)) * metres])

    return shapely.transform(shapely.segmentize(shape, 0.01), redraw).distance(shapely.Point(0, 0))


def _unwrapped(*shapes):
    """A shape wider than 180° is taken to cross the antimeridian, which is enough for small shapes."""
    if all(shape.bounds[2] - shape.bounds[0] <= 180 for shape in shapes):
        return shapes
    return [shapely.transform(shape, lambda points: points + (points[:, :1] < 0) * [360, 0]) for shape in shapes]
