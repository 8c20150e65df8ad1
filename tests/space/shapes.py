"""Seeded random shapes. Their vertices lie on a small lattice, so that they often share borders and corners."""

import random

import numpy as np
import shapely

TOPOLOGY = ["INSIDE", "CONTAINS", "INTERSECTS", "DISJOINT", "TOUCHES", "OVERLAPS", "CROSSES", "EQUALS"]
DIRECTIONS = ["N", "NE", "E", "SE", "S", "SW", "W", "NW"]
LATTICE = 8


def random_shapes(seed, count, west=0.0, south=0.0, step=1.0):
    """Valid shapes of every type, in a square whose side is LATTICE steps."""
    rng = random.Random(seed)
    makers = [_point, _point, _line, _box, _polygon, _holed, _points, _lines, _polygons, _mixture]
    shapes = []
    while len(shapes) < count:
        shape = makers[len(shapes) % len(makers)](rng)
        if shape.is_valid:
            shapes.append(shapely.transform(shape, lambda xy: xy * step + (west, south)))
    return shapes


def wrapped(shape):
    """A shape that runs past 180°, as a user would write it."""
    return shapely.transform(shape, lambda xy: np.where(xy[:, :1] > 180, xy - (360, 0), xy))


def _vertices(rng, count):
    return rng.sample([(x, y) for x in range(LATTICE + 1) for y in range(LATTICE + 1)], count)


def _point(rng):
    return shapely.Point(_vertices(rng, 1))


def _line(rng):
    return shapely.LineString(_vertices(rng, rng.randint(2, 3)))


def _box(rng):
    x, y = rng.randrange(0, LATTICE - 2, 2), rng.randrange(0, LATTICE - 2, 2)
    return shapely.box(x, y, x + rng.choice([2, 4]), y + rng.choice([2, 4]))


def _polygon(rng):
    return shapely.Polygon(_vertices(rng, rng.randint(3, 5)))


def _holed(rng):
    return shapely.Polygon(shapely.box(0, 0, LATTICE, LATTICE).exterior, [_box(rng).exterior])


def _points(rng):
    return shapely.MultiPoint(_vertices(rng, rng.randint(2, 4)))


def _lines(rng):
    return shapely.MultiLineString([_line(rng), _line(rng)])


def _polygons(rng):
    return shapely.MultiPolygon([_box(rng), _polygon(rng)])


def _mixture(rng):
    while True:
        point, line, box = _point(rng), _line(rng), _box(rng)
        # Older PostGIS has no settled answer for members that meet.
        if not (point.intersects(line) or point.intersects(box) or line.intersects(box)):
            return shapely.GeometryCollection([point, line, box])
