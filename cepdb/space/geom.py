"""Geometries as the engine holds them: a point is a bare tuple, and anything else is a Figure."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from cepdb.space import antimeridian
from cepdb.space.arrays import Floats, Shapes
from cepdb.space.outline import Outline

Point: TypeAlias = tuple[float, float]
Box: TypeAlias = tuple[float, float, float, float]

_MULTI: dict[type, Any] = {
    shapely.Point: shapely.multipoints,
    shapely.LineString: shapely.multilinestrings,
    shapely.Polygon: shapely.multipolygons,
}


class Figure:
    """A non-empty 2D geometry other than a point. `wraps` says that x is a longitude."""

    def __init__(self, given: BaseGeometry, wraps: bool) -> None:
        self._given = given
        self.wraps = wraps

    @property
    def given(self) -> BaseGeometry:
        """The geometry as the user wrote it, for output."""
        return self._given

    @cached_property
    def parts(self) -> list[BaseGeometry]:
        """Its points, lines and polygons, cut at the antimeridian."""
        # GEOS finds nothing near a line of no length, so that becomes a point.
        parts = [part if part.length else part.centroid for part in antimeridian.simple_parts(self.given)]
        if not self.wraps:
            return parts
        return [piece for part in parts for piece in (antimeridian.cut(part) if antimeridian.crosses(part) else [part])]

    @cached_property
    def shape(self) -> BaseGeometry:
        """The prepared geometry that topology is computed on."""
        polygons = [part for part in self.parts if isinstance(part, shapely.Polygon)]
        others = [part for part in self.parts if not isinstance(part, shapely.Polygon)]
        if len(polygons) > 1 and not shapely.MultiPolygon(polygons).is_valid:
            # GEOS would take the overlap of two members for a hole, and a shared edge for a border.
            shape = combined(others + antimeridian.simple_parts(shapely.union_all(shapely.make_valid(polygons))))
        else:
            shape = combined(self.parts)
        shapely.prepare(shape)
        return shape

    @cached_property
    def bounds(self) -> Box:
        return self.shape.bounds

    @cached_property
    def centroid(self) -> Point:
        parts: Sequence[BaseGeometry] = self.parts
        if self.wraps and self.bounds[2] - self.bounds[0] > 180:
            parts = antimeridian.gathered(parts, any(map(antimeridian.crosses, antimeridian.simple_parts(self.given))))
        x, y = combined(parts).centroid.coords[0]
        return (x - 360 if self.wraps and x > 180 else x, y)

    @cached_property
    def outline(self) -> Outline:
        return Outline.of_parts(self.parts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Figure) and self.given == other.given

    def __hash__(self) -> int:
        return hash(self.given)

    def __repr__(self) -> str:
        return f"Figure({self.given!r})"


Geom: TypeAlias = Point | Figure


class Collection(Figure):
    """ST_Collect of several geometries. Every match makes one, so Shapely is put off until it is needed."""

    def __init__(self, members: Sequence[Geom], wraps: bool) -> None:
        self.members = members
        self.wraps = wraps

    @cached_property
    def points(self) -> list[Point]:
        """The members if all are points, and otherwise none."""
        points = [member for member in self.members if isinstance(member, tuple)]
        return points if len(points) == len(self.members) else []

    @cached_property
    def given(self) -> BaseGeometry:
        if self.points:
            return shapely.multipoints(self.points)
        return combined([given_of(member) for member in self.members])

    @cached_property
    def bounds(self) -> Box:
        if not self.points:
            return self.shape.bounds
        xs, ys = zip(*self.points, strict=True)
        return min(xs), min(ys), max(xs), max(ys)

    @cached_property
    def centroid(self) -> Point:
        if not self.points or (self.wraps and self.bounds[2] - self.bounds[0] > 180):
            return super().centroid
        xs, ys = zip(*self.points, strict=True)
        # The mean of equal numbers can round away from them, which would give a direction from a point to itself.
        west, south, east, north = self.bounds
        return min(max(sum(xs) / len(xs), west), east), min(max(sum(ys) / len(ys), south), north)


class Segment(Figure):
    """The line between two points. Each report of a track makes one, so `shapes_of` builds them in bulk."""

    def __init__(self, start: Point, end: Point, wraps: bool) -> None:
        self.ends = (start, end)
        self.wraps = wraps

    @cached_property
    def given(self) -> BaseGeometry:
        return shapely.LineString(self.ends)


def given_of(geom: Geom) -> BaseGeometry:
    return shapely.Point(geom) if isinstance(geom, tuple) else geom.given


def givens_of(geoms: Sequence[Geom | None]) -> Shapes:
    """`given_of` for a batch, in which None stays None."""
    shapes = np.full(len(geoms), None, dtype=object)
    points: dict[int, Point] = {}
    groups: dict[int, list[Point]] = {}
    for position, geom in enumerate(geoms):
        if isinstance(geom, tuple):
            points[position] = geom
        elif isinstance(geom, Collection) and geom.points:
            groups[position] = geom.points
        elif geom is not None:
            shapes[position] = geom.given
    if points:
        shapes[list(points)] = shapely.points(coordinates_of(points.values()))
    if groups:
        owners = np.repeat(np.arange(len(groups)), list(map(len, groups.values())))
        shapes[list(groups)] = shapely.multipoints(coordinates_of(chain.from_iterable(groups.values())), indices=owners)
    return shapes


def coordinates_of(points: Iterable[Point]) -> Floats:
    return np.fromiter(chain.from_iterable(points), np.float64).reshape(-1, 2)


def shape_of(geom: Geom) -> BaseGeometry:
    return shapely.Point(geom) if isinstance(geom, tuple) else geom.shape


def bounds_of(geom: Geom) -> Box:
    return geom + geom if isinstance(geom, tuple) else geom.bounds


def shapes_of(geoms: Sequence[Geom]) -> Shapes:
    """`shape_of` for a batch, not necessarily prepared."""
    shapes = np.empty(len(geoms), dtype=object)
    points: dict[int, Point] = {}
    segments: dict[int, tuple[Point, Point]] = {}
    figures: dict[int, Figure] = {}
    for position, geom in enumerate(geoms):
        if isinstance(geom, tuple):
            points[position] = geom
        elif isinstance(geom, Segment) and abs(geom.ends[0][0] - geom.ends[1][0]) <= 180:
            segments[position] = geom.ends
        else:
            figures[position] = geom
    if points:
        shapes[list(points)] = shapely.points(coordinates_of(points.values()))
    if segments:
        ends = coordinates_of(chain.from_iterable(segments.values()))
        shapes[list(segments)] = shapely.linestrings(ends.reshape(-1, 2, 2))
    if figures:
        shapes[list(figures)] = _figure_shapes(list(figures.values()))
    return shapes


def _figure_shapes(figures: list[Figure]) -> Shapes:
    """Most figures need no redrawing, which is much quicker to find out for all of them at once."""
    shapes = np.array([figure.given for figure in figures], dtype=object)
    kinds = shapely.get_type_id(shapes)
    redrawn = np.isin(kinds, (shapely.GeometryType.MULTIPOLYGON, shapely.GeometryType.MULTILINESTRING))
    redrawn[redrawn] = ~shapely.is_valid(shapes[redrawn])
    redrawn |= (kinds == shapely.GeometryType.GEOMETRYCOLLECTION) | (shapely.length(shapes) == 0)
    if figures[0].wraps:
        wests, _, easts, _ = shapely.bounds(shapes).T
        redrawn |= easts - wests > 180
    for position in np.flatnonzero(redrawn):
        shapes[position] = figures[position].shape
    return shapes


def combined(members: Sequence[BaseGeometry]) -> BaseGeometry:
    if len(members) == 1:
        return members[0]
    kind, *other_kinds = {type(member) for member in members}
    combine = shapely.geometrycollections if other_kinds else _MULTI.get(kind, shapely.geometrycollections)
    whole: BaseGeometry = combine(members)
    return whole
