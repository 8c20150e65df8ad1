"""WGS 84 longitude and latitude, with distances along the spheroid."""

from math import asin, cos, hypot, pi, sin, sqrt
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from cepdb.space.arrays import Flags, Floats, Indices, Shapes
from cepdb.space.base import Space
from cepdb.space.buffer import buffered
from cepdb.space.geodesy import LONGEST_DEGREE, SHORTEST_DEGREE, degree_lengths, geod, ring_area
from cepdb.space.geom import Box, Geom, bounds_of, shape_of
from cepdb.space.outline import Outline
from cepdb.space.topology import meets

_RADIAN = pi / 180
# A bound decides only when it clears the limit by more than `distance` can be out: this share and these metres.
_SHARE, _METRES = 1e-3, 1e-3
# Past this many vertices, redrawing a pair in metres takes longer than measuring it properly.
_MOST_REDRAWN = 2_000
_REDRAWN_AT_ONCE = 1_000


class Spheroid(Space):
    srid = 4326
    wraps = True
    limits = (180.0, 90.0)

    def distance(self, a: Geom, b: Geom) -> float:
        if isinstance(a, tuple) and isinstance(b, tuple):
            metres: float = geod().inv(a[0], a[1], b[0], b[1])[2]
            return metres
        return 0.0 if meets(a, b) else _outline(a).distance(_outline(b))

    def near(self, a: Geom, b: Geom, metres: float) -> bool:
        if not (isinstance(a, tuple) and isinstance(b, tuple)):
            return self._figures_near(a, b, metres)
        x0, y0 = a
        x1, y1 = b
        if abs(y1 - y0) * SHORTEST_DEGREE > metres + _METRES:
            return False
        if hypot(x1 - x0, y1 - y0) * LONGEST_DEGREE < metres - _METRES:
            return True
        # The arc on a sphere, which is within 1% of the answer.
        up, across = sin((y1 - y0) * (_RADIAN / 2)), sin((x1 - x0) * (_RADIAN / 2))
        haversine = up * up + across * across * cos(y0 * _RADIAN) * cos(y1 * _RADIAN)
        degrees = asin(sqrt(haversine)) * (2 / _RADIAN) if haversine < 1 else 180
        if degrees * LONGEST_DEGREE < metres - _METRES:
            return True
        return degrees * SHORTEST_DEGREE <= metres + _METRES and self.distance(a, b) <= metres

    def _figures_near(self, a: Geom, b: Geom, metres: float) -> bool:
        if not metres >= 0:
            return False
        west, south, east, north = bounds_of(b)
        boxes = self.reach(bounds_of(a), metres)
        if not any(box[0] <= east and box[2] >= west and box[1] <= north and box[3] >= south for box in boxes):
            return False
        # Only the first operand gains from being prepared.
        first, second = (shape_of(a), shape_of(b)) if isinstance(b, tuple) else (shape_of(b), shape_of(a))
        if metres > 2 * _METRES and shapely.dwithin(first, second, _shrunk(metres) / LONGEST_DEGREE):
            return True
        unwrapped = boxes[0][0] > -180 and boxes[0][2] < 180
        if unwrapped and not shapely.dwithin(first, second, bounds_of(a)[0] - boxes[0][0]):
            return False
        return self.distance(a, b) <= metres

    def area(self, geom: Geom) -> float:
        total = 0.0
        for part in () if isinstance(geom, tuple) else geom.parts:
            if isinstance(part, shapely.Polygon):
                shell, *holes = (ring_area(shapely.get_coordinates(ring)) for ring in shapely.get_rings(part))
                total += shell - sum(holes)
        return total

    def course(self, x0: Any, y0: Any, x1: Any, y1: Any) -> tuple[Any, Any]:
        bearing, _, metres = geod().inv(x0, y0, x1, y1)
        return bearing, metres

    def ahead(self, x: Any, y: Any, bearing: Any, metres: Any) -> tuple[Any, Any]:
        east, north, _ = geod().fwd(x, y, bearing, metres)
        return east, north

    def reach(self, box: Box, metres: float) -> list[Box]:
        west, south, east, north = box
        tall = (metres + _METRES) / SHORTEST_DEGREE
        south -= tall
        north += tall
        highest = north if north > -south else -south
        wide = tall / cos(highest * _RADIAN) if highest < 90 else 360
        west -= wide
        east += wide
        if west > -180 and east < 180:
            return [(west, south, east, north)]
        if east - west >= 360:
            return [(-180, south, 180, north)]
        turn = 360 if west <= -180 else -360
        return [(west, south, east, north), (west + turn, south, east + turn, north)]

    def reaches(self, boxes: Floats, metres: float) -> tuple[Floats, Indices]:
        tall = (metres + _METRES) / SHORTEST_DEGREE
        highest = np.minimum(np.maximum(-boxes[:, 1], boxes[:, 3]) + tall, 90)
        wide = np.minimum(tall / np.cos(highest * _RADIAN), 360)
        grown = np.column_stack([boxes[:, 0] - wide, boxes[:, 1] - tall, boxes[:, 2] + wide, boxes[:, 3] + tall])
        past_west, past_east = np.flatnonzero(grown[:, 0] <= -180), np.flatnonzero(grown[:, 2] >= 180)
        turn = np.array([360, 0, 360, 0])
        return (
            np.vstack([grown, grown[past_west] + turn, grown[past_east] - turn]),
            np.concatenate([np.arange(len(boxes)), past_west, past_east]),
        )

    def screen(self, shapes: Shapes, zones: Shapes, metres: float) -> tuple[Flags, Flags]:
        sure = shapely.intersects(zones, shapes)
        doubtful = ~sure
        if metres > 2 * _METRES:
            sure[doubtful] = shapely.dwithin(zones[doubtful], shapes[doubtful], _shrunk(metres) / LONGEST_DEGREE)
        # What is left can be bounded on a flat map, unless the shortest way might cross the antimeridian.
        rest = np.flatnonzero(~sure)
        boxes = shapely.bounds(shapes[rest])
        grown = self.reaches(boxes, metres)[0][: len(rest)]
        unwrapped = (grown[:, 0] > -180) & (grown[:, 2] < 180)
        rest, boxes, grown = rest[unwrapped], boxes[unwrapped], grown[unwrapped]
        degrees: Any = boxes[:, 0] - grown[:, 0]  # The stubs know only of one distance for all pairs.
        doubtful[rest] = shapely.dwithin(zones[rest], shapes[rest], degrees)
        small = shapely.get_num_coordinates(zones[rest]) + shapely.get_num_coordinates(shapes[rest]) <= _MOST_REDRAWN
        chosen = np.flatnonzero(doubtful[rest] & small)
        for start in range(0, len(chosen), _REDRAWN_AT_ONCE):
            some = chosen[start : start + _REDRAWN_AT_ONCE]
            pairs = rest[some]
            least, most = _flat_bounds(shapes[pairs], zones[pairs], grown[some, 1], grown[some, 3])
            sure[pairs] = most < _shrunk(metres)
            doubtful[pairs] = least <= metres + _METRES
        return sure, doubtful & ~sure

    def _buffered(self, shape: BaseGeometry, metres: float) -> BaseGeometry:
        return buffered(shape, metres)


def _outline(geom: Geom) -> Outline:
    return Outline.of_point(geom) if isinstance(geom, tuple) else geom.outline


def _shrunk(metres: float) -> float:
    return metres * (1 - _SHARE) - _METRES


def _flat_bounds(shapes: Shapes, zones: Shapes, souths: Floats, norths: Floats) -> tuple[Floats, Floats]:
    """The least and most that each distance can be, if the shortest way keeps between two latitudes."""
    highest, lowest = np.maximum(-souths, norths), np.maximum(np.maximum(souths, -norths), 0)
    narrowest, tallest = degree_lengths(highest)
    widest, shortest = degree_lengths(lowest)
    scales = np.column_stack([narrowest, shortest])
    least = shapely.distance(_scaled(shapes, scales), _scaled(zones, scales))
    return least, least * np.maximum(widest / narrowest, tallest / shortest)


def _scaled(shapes: Shapes, scales: Floats) -> Shapes:
    coordinates, owners = shapely.get_coordinates(shapes, return_index=True)
    return shapely.set_coordinates(shapes.copy(), coordinates * scales[owners])
