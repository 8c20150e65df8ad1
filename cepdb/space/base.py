"""What the plane and the spheroid have in common."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from cepdb.space import topology, wkb
from cepdb.space.antimeridian import simple_parts
from cepdb.space.arrays import Flags, Floats, Indices, Shapes
from cepdb.space.compass import DIRECTIONS, sector
from cepdb.space.geom import Box, Collection, Figure, Geom, Point, Segment, given_of, shape_of
from cepdb.space.points import Points


class Space(ABC):
    """Reads, relates and measures geometries. Distances are metres, and bearings degrees clockwise from north."""

    srid: int
    wraps: bool
    limits: Point  # The largest size of x and of y.

    def read(self, blobs: Sequence[bytes | None]) -> list[Geom | None]:
        """A geometry for each (E)WKB, or None if it is unreadable, empty or out of range."""
        geoms = self.read_batch(blobs)
        return geoms.listed() if isinstance(geoms, Points) else geoms

    def read_batch(self, blobs: Sequence[bytes | None]) -> Points | list[Geom | None]:
        """The same, but left as arrays if there are only points."""
        points, unread = wkb.read_points(blobs, self.limits)
        if not unread:
            return points
        geoms, others = points.listed(), self._accept(wkb.read_any([blobs[position] for position in unread]))
        for position, geom in zip(unread, others, strict=True):
            geoms[position] = geom
        return geoms

    def points(self, xs: Floats, ys: Floats) -> Points:
        """Those that are not finite, or are out of range, become no position."""
        is_usable = (np.abs(xs) <= self.limits[0]) & (np.abs(ys) <= self.limits[1])
        return Points(xs if is_usable.all() else np.where(is_usable, xs, np.nan), ys)

    def write(self, geom: Geom) -> bytes:
        return wkb.write(geom, self.srid)

    def from_wkt(self, text: str) -> Geom | None:
        depths = accumulate(1 if bracket == "(" else -1 for bracket in re.findall("[()]", text))
        if max(depths, default=0) > wkb.DEEPEST_NESTING:
            return None
        try:
            with np.errstate(invalid="ignore", over="ignore"):
                return self.from_shapely(shapely.from_wkt(text, on_invalid="ignore"))
        except NotImplementedError:  # A curve.
            return None

    def to_wkt(self, geom: Geom) -> str:
        return given_of(geom).wkt

    def from_shapely(self, geometry: BaseGeometry | None) -> Geom | None:
        return self._accept([shapely.LineString(geometry) if isinstance(geometry, shapely.LinearRing) else geometry])[0]

    def to_shapely(self, geom: Geom) -> BaseGeometry:
        return given_of(geom)

    def collect(self, geoms: Sequence[Geom | None]) -> Geom | None:
        """ST_Collect of the geometries that are not None, or the only one."""
        members = [geom for geom in geoms if geom is not None]
        if len(members) > 1:
            return Collection(members, self.wraps)
        return members[0] if members else None

    def relation(self, name: str) -> Callable[..., bool | None]:
        """The test of `(a, b)`, or of `(a, b, metres)` for NEAR and FAR."""
        near, bearing = self.near, self.bearing
        if name == "NEAR":
            return near
        if name == "FAR":
            return lambda a, b, metres: not near(a, b, metres)
        if name in DIRECTIONS:
            wanted = DIRECTIONS.index(name)
            return lambda a, b: (degrees := bearing(a, b)) is not None and sector(degrees) == wanted
        return topology.relation(name)

    def bearing(self, a: Geom, b: Geom) -> float | None:
        """From one centroid to the other, from 0 up to but not 360. None if they are the same place."""
        degrees, metres = self.course(*self.centroid(a), *self.centroid(b))
        # The second % is for a tiny negative angle, which the first rounds up to 360.
        return float(degrees) % 360 % 360 if metres else None

    def buffer(self, geom: Geom, metres: float) -> Geom | None:
        """All that is within `metres`. A negative distance shrinks polygons, and None is nothing left."""
        return self.from_shapely(self._buffered(shape_of(geom), metres)) if math.isfinite(metres) else None

    def centroid(self, geom: Geom) -> Point:
        return geom if isinstance(geom, tuple) else geom.centroid

    def line(self, a: Geom, b: Geom) -> Geom:
        """The line between two centroids, or their point if they are equal."""
        start, end = a if isinstance(a, tuple) else a.centroid, b if isinstance(b, tuple) else b.centroid
        return start if start == end else Segment(start, end, self.wraps)

    def path(self, points: Sequence[Point]) -> Geom:
        """The line through some points, or their point if they are all one."""
        return Figure(shapely.linestrings(points), self.wraps) if len(set(points)) > 1 else points[0]

    def length(self, geom: Geom) -> float:
        """Of its lines, as ST_Length gives it: a polygon has none."""
        total = 0.0
        for part in () if isinstance(geom, tuple) else simple_parts(geom.given):
            if isinstance(part, shapely.LineString):
                corners = shapely.get_coordinates(part)
                total += float(self.course(*corners[:-1].T, *corners[1:].T)[1].sum())
        return total

    def warm_up(self) -> None:
        """Load what measuring needs, so that the first event does not wait for it."""
        self.distance((0.0, 0.0), (0.0, 0.0))

    @abstractmethod
    def distance(self, a: Geom, b: Geom) -> float:
        """Between their nearest points."""

    @abstractmethod
    def near(self, a: Geom, b: Geom, metres: float) -> bool:
        """`distance(a, b) <= metres`, only quicker."""

    @abstractmethod
    def area(self, geom: Geom) -> float:
        """In square metres, summed over its polygons as ST_Area does."""

    @abstractmethod
    def course(self, x0: Any, y0: Any, x1: Any, y1: Any) -> tuple[Any, Any]:
        """The bearing, from -180 to 180, and the distance between two points or two arrays of them."""

    @abstractmethod
    def ahead(self, x: Any, y: Any, bearing: Any, metres: Any) -> tuple[Any, Any]:
        """Where one gets by going straight on, from a point or from each of an array."""

    @abstractmethod
    def reach(self, box: Box, metres: float) -> list[Box]:
        """Boxes, apart from each other, that cover all within `metres` of a box."""

    @abstractmethod
    def reaches(self, boxes: Floats, metres: float) -> tuple[Floats, Indices]:
        """`reach` for an array of boxes: the covering boxes, and which box each belongs to."""

    @abstractmethod
    def screen(self, shapes: Shapes, zones: Shapes, metres: float) -> tuple[Flags, Flags]:
        """Which shapes are surely within `metres` of their zones, and which are too close to the limit to say."""

    @abstractmethod
    def _buffered(self, shape: BaseGeometry, metres: float) -> BaseGeometry: ...

    def _accept(self, geometries: Sequence[BaseGeometry | None]) -> list[Geom | None]:
        flat = np.array(geometries, dtype=object)
        deep = shapely.has_z(flat) | shapely.has_m(flat)
        flat[deep] = shapely.force_2d(flat[deep])
        coordinates, owners = shapely.get_coordinates(flat, return_index=True)
        usable = np.zeros(len(flat), dtype=bool)
        usable[owners] = True
        usable[owners[~(np.abs(coordinates) <= self.limits).all(axis=1)]] = False
        is_point = usable & (shapely.get_type_id(flat) == shapely.GeometryType.POINT)
        points = iter(coordinates[is_point[owners]].tolist())
        return [
            tuple(next(points)) if point else Figure(geometry, self.wraps) if good else None
            for geometry, good, point in zip(flat, usable.tolist(), is_point.tolist(), strict=True)
        ]
