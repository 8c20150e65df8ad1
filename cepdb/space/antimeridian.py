"""Edges that go the short way round the globe, redrawn so that planar topology gives the right answer."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry, BaseMultipartGeometry

from cepdb.space.arrays import Floats

WORLD = shapely.box(-180, -90, 180, 90)


def simple_parts(geometry: BaseGeometry) -> list[BaseGeometry]:
    """The points, lines and polygons in a geometry, however they are nested."""
    if isinstance(geometry, BaseMultipartGeometry):
        return [part for member in shapely.get_parts(geometry) for part in simple_parts(member)]
    return [] if geometry.is_empty else [geometry]


def shifted(geometry: BaseGeometry, degrees: float) -> BaseGeometry:
    return shapely.transform(geometry, lambda coordinates: coordinates + np.array([degrees, 0.0]))


def crosses(part: BaseGeometry) -> bool:
    """Whether an edge of a point, line or polygon goes across the antimeridian."""
    west, _, east, _ = part.bounds
    if east - west <= 180:
        return False
    paths = shapely.get_rings(part) if isinstance(part, shapely.Polygon) else [part]
    return any(_turns(shapely.get_coordinates(path)).any() for path in paths)


def cut(part: BaseGeometry) -> list[BaseGeometry]:
    """The pieces of a line or polygon on each side of the antimeridian."""
    if isinstance(part, shapely.Polygon):
        shell, *holes = (enclosed(shapely.get_coordinates(ring)) for ring in shapely.get_rings(part))
        # A polygon with no area is still somewhere.
        return simple_parts(shell.difference(shapely.union_all(holes))) or cut(part.exterior)
    coordinates = shapely.get_coordinates(part)
    return [piece for view in _views(coordinates, _turns(coordinates)) for piece in _visible_lines(view)]


def enclosed(ring: Floats) -> BaseGeometry:
    """The region inside a ring. One that goes right round the globe encloses the nearer pole."""
    turns = _turns(ring)
    if turns[-1]:
        eastward = np.diff(unrolled(ring)[:, 0]) * turns[-1]
        pole = math.copysign(90, eastward @ (ring[:-1, 1] + ring[1:, 1]))
        # From any other vertex, the way to the pole might cross the ring.
        first = int(np.argmax(ring[:-1, 1] * pole))
        ring = np.vstack([ring[first:-1], ring[: first + 1]])
        turns = _turns(ring)
        ring = np.vstack([ring, [[ring[0, 0], pole]] * 2])
        turns = np.append(turns, [turns[-1], 0])
    views = (shapely.make_valid(shapely.Polygon(view)) for view in _views(ring, turns))
    pieces = (piece for view in views for part in simple_parts(view) for piece in simple_parts(part & WORLD))
    return shapely.union_all([piece for piece in pieces if isinstance(piece, shapely.Polygon)])


def gathered(parts: Sequence[BaseGeometry], were_cut: bool) -> Sequence[BaseGeometry]:
    """The parts with the western ones moved east of 180°, if they belong together across the antimeridian."""
    wests, _, easts, _ = shapely.bounds(parts).T
    order = np.argsort(wests)
    gaps = wests[order][1:] - np.maximum.accumulate(easts[order])[:-1]
    if not len(gaps) or gaps.max() <= (0 if were_cut else 180):
        return parts
    divide = wests[order][gaps.argmax() + 1]
    return [shifted(part, 360) if west < divide else part for part, west in zip(parts, wests, strict=True)]


def unrolled(path: Floats) -> Floats:
    """The path with no jump at the antimeridian. A ring round a pole then ends 360° from where it starts."""
    return np.column_stack([path[:, 0] + 360 * _turns(path), path[:, 1]])


def _turns(path: Floats) -> Floats:
    """For each vertex, how many times the path has crossed the antimeridian eastward to reach it."""
    steps = np.diff(path[:, 0])
    crossing = (np.abs(steps) > 180) & (np.abs(steps) < 360)
    return np.append(0.0, np.cumsum(-np.sign(steps) * crossing))


def _views(path: Floats, turns: Floats) -> Iterator[Floats]:
    """The unbroken path, placed once for each turn so that the vertices of that turn keep their exact values."""
    for turn in np.unique(turns):
        yield np.column_stack([path[:, 0] + 360 * (turns - turn), path[:, 1]])


def _visible_lines(view: Floats) -> list[BaseGeometry]:
    pieces = simple_parts(shapely.LineString(view) & WORLD)
    return [piece for piece in pieces if isinstance(piece, shapely.LineString)]
