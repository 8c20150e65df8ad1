"""Shapes as their sources meant them, redrawn with edges that are straight in degrees and go the short way."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from cepdb.space.antimeridian import WORLD, crosses, cut, shifted, simple_parts, unrolled
from cepdb.space.arrays import Floats
from cepdb.space.geom import combined

# A straight edge of this many metres stays within a few metres of the great circle, except near a pole.
_ARC = 10_000
_SPHERE = 6_371_008.8


def has_long_edge(shape: BaseGeometry) -> bool:
    """Whether an edge spans more than 180° of longitude, and so goes across the antimeridian."""
    return any(map(crosses, simple_parts(shape)))


def straight(shape: BaseGeometry) -> BaseGeometry:
    """The shape as a flat map shows it, however long its edges."""
    return shapely.segmentize(shape, 90) if has_long_edge(shape) else shape


def spherical(shape: BaseGeometry) -> BaseGeometry:
    """The shape with its edges along great circles, as PostGIS's geography has them."""
    parts = simple_parts(shape)
    return combined([_redrawn(part, _along_great_circles) for part in parts]) if shape.length else shape


def brought_back(shape: BaseGeometry) -> BaseGeometry:
    """A valid shape that was drawn past longitude ±180, with what lies there moved once round the globe."""
    views = (shifted(shape, degrees) & WORLD for degrees in (0, -360, 360))
    pieces = [piece for view in views for piece in simple_parts(view)]
    dimension = shapely.get_dimensions(shape)
    return straight(shapely.union_all([piece for piece in pieces if shapely.get_dimensions(piece) == dimension]))


def closed_round_pole(shape: BaseGeometry) -> BaseGeometry:
    """A ring that runs from -180° to 180° and has no area on a flat map goes round a pole. Others are unchanged."""
    if not isinstance(shape, shapely.Polygon) or shape.interiors or shape.is_valid:
        return shape
    closed = shapely.transform(shape, lambda xy: np.where(xy == [180, np.nan], -180, xy))
    return closed if _is_polar(closed) else shape


def fault(shape: BaseGeometry) -> str | None:
    """Why a shape is invalid, if it is. `cepdb._zone_shape` judges alike."""
    if shape.is_valid:
        return None
    if not has_long_edge(shape):
        return shapely.is_valid_reason(shape)
    if _is_polar(shape):
        is_simple = all(shapely.LineString(ring).is_simple for ring in _unrolled_rings(shape))
        return None if is_simple else "Ring Self-intersection"
    return None if (whole := _east(shape)).is_valid else shapely.is_valid_reason(whole)


def mended(shape: BaseGeometry, wraps: bool) -> BaseGeometry:
    """The valid shape that is most like an invalid one."""
    if not (wraps and has_long_edge(shape)):
        return shapely.make_valid(shape, method="structure", keep_collapsed=False)
    if _is_polar(shape):
        pieces = [piece for part in simple_parts(shape) for piece in cut(part)]
        return straight(shapely.union_all(pieces))
    return shapely.transform(mended(_east(shape), False), lambda xy: xy - np.outer(xy[:, 0] > 180, [360, 0]))


def _east(shape: BaseGeometry) -> BaseGeometry:
    """In longitudes from 0 to 360, where edges across the antimeridian are plain lines."""
    return shapely.transform(shape, lambda xy: xy + np.outer(xy[:, 0] < 0, [360, 0]))


def _is_polar(shape: BaseGeometry) -> bool:
    return any(ring[0, 0] != ring[-1, 0] for ring in _unrolled_rings(shape))


def _unrolled_rings(shape: BaseGeometry) -> list[Floats]:
    return [unrolled(shapely.get_coordinates(ring)) for ring in shapely.get_rings(simple_parts(shape))]


def _redrawn(part: BaseGeometry, path: Callable[[Floats], Floats]) -> BaseGeometry:
    if isinstance(part, shapely.Polygon):
        shell, *holes = (path(shapely.get_coordinates(ring)) for ring in shapely.get_rings(part))
        return shapely.Polygon(shell, holes)
    return shapely.LineString(path(shapely.get_coordinates(part))) if part.length else part


def _along_great_circles(path: Floats) -> Floats:
    from pyproj import Geod

    sphere = Geod(a=_SPHERE, f=0)
    points = [path[0]]
    for (start, end), metres in zip(pairwise(path), sphere.line_lengths(*path.T), strict=True):
        if metres > _ARC:
            points += sphere.npts(start[0], start[1], end[0], end[1], int(metres // _ARC))
        points.append(end)
    return np.array(points)
