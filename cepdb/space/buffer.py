"""Buffers on the spheroid, drawn piece by piece on maps that are true to distance from their centres."""

import math
from collections.abc import Iterator

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from cepdb.space.antimeridian import WORLD, enclosed, shifted, simple_parts
from cepdb.space.arrays import Floats
from cepdb.space.geodesy import geod
from cepdb.space.geom import Box

# Sides to a quarter circle: enough that a round corner is within 0.1% of its radius.
QUARTER_SIDES = 32

# In degrees: how wide a piece one map draws to 0.1%, and how long an edge stays straight on it to centimetres.
_TILE = 4.0
_STEP = 0.02
# A little short of the far side of the globe, where a map folds over.
_MAP_RADIUS = 19_950_000.0
_MOST_HALVINGS = 24


def buffered(shape: BaseGeometry, metres: float) -> BaseGeometry:
    """All that is within `metres` of a shape; if that is negative, all that is so deep inside its polygons."""
    parts = simple_parts(shape)
    region = shapely.union_all(shapely.make_valid([part for part in parts if isinstance(part, shapely.Polygon)]))
    if metres > 0:
        rims = [part.boundary if isinstance(part, shapely.Polygon) else part for part in parts]
        region = shapely.union_all([region, *_surroundings(shapely.GeometryCollection(rims), metres)])
    elif metres < 0:
        region = region.difference(shapely.union_all(list(_surroundings(_border(region), -metres))))
    polygons = shapely.MultiPolygon([part for part in simple_parts(region) if isinstance(part, shapely.Polygon)])
    # An edge of more than 180° along a pole would be read as going the other way round.
    return shapely.segmentize(polygons.geoms[0] if len(polygons.geoms) == 1 else polygons, 90)


def _border(region: BaseGeometry) -> BaseGeometry:
    """A region's boundary, less the seams that it only has on a flat map: the antimeridian and the poles."""
    repeated = shapely.union_all([shifted(region, degrees) for degrees in (-360, 0, 360)])
    rings = shapely.get_rings(simple_parts(repeated) or [repeated])
    return shapely.MultiLineString(list(rings)) & shapely.box(-180, -90 + 1e-9, 180, 90 - 1e-9)


def _surroundings(rim: BaseGeometry, metres: float) -> Iterator[BaseGeometry]:
    """Regions that together are all within `metres` of some points and lines."""
    if rim.is_empty:
        return
    west, south, east, north = rim.bounds
    if max(east - west, north - south) <= _TILE:
        yield _Map((west + east) / 2, (south + north) / 2).surround(rim, metres)
        return
    halves: list[Box]
    if east - west > north - south:
        halves = [(west - 1, -91, (west + east) / 2, 91), ((west + east) / 2, -91, east + 1, 91)]
    else:
        halves = [(-181, south - 1, 181, (south + north) / 2), (-181, (south + north) / 2, 181, north + 1)]
    for half in halves:
        pieces = shapely.intersection(simple_parts(rim), shapely.box(*half))
        yield from _surroundings(shapely.GeometryCollection(list(pieces[~shapely.is_empty(pieces)])), metres)


class _Map:
    """An azimuthal equidistant projection, in metres."""

    def __init__(self, longitude: float, latitude: float) -> None:
        self._centre = (longitude, latitude)
        self._antipode = (longitude - math.copysign(180, longitude), -latitude)

    def surround(self, rim: BaseGeometry, metres: float) -> BaseGeometry:
        dense = [shapely.segmentize(part, _STEP) if part.length else part.centroid for part in simple_parts(rim)]
        flat = shapely.transform(shapely.GeometryCollection(dense), self._project)
        if metres + np.hypot(*shapely.get_coordinates(flat).T).max() > _MAP_RADIUS:
            return WORLD
        tolerance = max(0.05, metres * 1e-4)
        regions = []
        for polygon in simple_parts(flat.buffer(metres, quad_segs=QUARTER_SIDES)):
            shell, *holes = (self._region(ring, tolerance) for ring in shapely.get_rings(polygon))
            regions.append(shell.difference(shapely.union_all(holes)))
        return shapely.union_all(regions)

    def _region(self, ring: BaseGeometry, tolerance: float) -> BaseGeometry:
        """What a ring on the map encloses, with vertices added until straight edges in degrees follow it."""
        flat = shapely.get_coordinates(shapely.segmentize(ring, 50_000))
        vertices = self._unproject(flat)
        for _ in range(_MOST_HALVINGS):
            flat_middles = (flat[:-1] + flat[1:]) / 2
            middles = self._unproject(flat_middles)
            drawn = vertices[:-1] + ((np.diff(vertices, axis=0) + 180) % 360 - 180) / 2
            astray = np.flatnonzero(geod().inv(*middles.T, *drawn.T)[2] > tolerance)
            if not len(astray):
                break
            flat = np.insert(flat, astray + 1, flat_middles[astray], axis=0)
            vertices = np.insert(vertices, astray + 1, middles[astray], axis=0)
        region = enclosed(vertices)
        # A ring has two sides on a globe, and the map never reaches the antipode of its centre.
        return WORLD.difference(region) if shapely.intersects_xy(region, *self._antipode) else region

    def _project(self, points: Floats) -> Floats:
        bearings, _, metres = geod().inv(*np.full_like(points, self._centre).T, *points.T)
        return np.column_stack([metres * np.sin(np.radians(bearings)), metres * np.cos(np.radians(bearings))])

    def _unproject(self, points: Floats) -> Floats:
        east, north = points.T
        xs, ys = np.full_like(points, self._centre).T
        return np.column_stack(geod().fwd(xs, ys, np.degrees(np.arctan2(east, north)), np.hypot(east, north))[:2])
