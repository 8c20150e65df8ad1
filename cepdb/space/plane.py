"""A floor plan: coordinates are metres, and north is +y."""

import math
import sys
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from cepdb.space.arrays import Flags, Floats, Indices, Shapes
from cepdb.space.base import Space
from cepdb.space.buffer import QUARTER_SIDES
from cepdb.space.geom import Box, Geom, shape_of
from cepdb.space.topology import meets

# Bounds are widened by this share and this many metres, so that rounding never decides an answer.
_SLACK = 1e-6


class Plane(Space):
    srid = 0
    wraps = False
    limits = (sys.float_info.max, sys.float_info.max)

    def distance(self, a: Geom, b: Geom) -> float:
        if isinstance(a, tuple) and isinstance(b, tuple):
            return math.dist(a, b)
        return 0.0 if meets(a, b) else float(shapely.distance(shape_of(a), shape_of(b)))

    def near(self, a: Geom, b: Geom, metres: float) -> bool:
        return self.distance(a, b) <= metres

    def area(self, geom: Geom) -> float:
        return 0.0 if isinstance(geom, tuple) else geom.given.area

    def course(self, x0: Any, y0: Any, x1: Any, y1: Any) -> tuple[Any, Any]:
        return np.degrees(np.arctan2(x1 - x0, y1 - y0)), np.hypot(x1 - x0, y1 - y0)

    def ahead(self, x: Any, y: Any, bearing: Any, metres: Any) -> tuple[Any, Any]:
        return x + metres * np.sin(np.radians(bearing)), y + metres * np.cos(np.radians(bearing))

    def reach(self, box: Box, metres: float) -> list[Box]:
        west, south, east, north = box
        margin = metres + (metres + 1) * _SLACK
        return [(west - margin, south - margin, east + margin, north + margin)]

    def reaches(self, boxes: Floats, metres: float) -> tuple[Floats, Indices]:
        return boxes + np.array(self.reach((0, 0, 0, 0), metres)), np.arange(len(boxes))

    def screen(self, shapes: Shapes, zones: Shapes, metres: float) -> tuple[Flags, Flags]:
        slack = (metres + 1) * _SLACK
        sure = shapely.intersects(zones, shapes)
        if metres > slack:
            sure[~sure] = shapely.dwithin(zones[~sure], shapes[~sure], metres - slack)
        doubtful = ~sure
        doubtful[doubtful] = shapely.dwithin(zones[doubtful], shapes[doubtful], metres + slack)
        return sure, doubtful

    def _buffered(self, shape: BaseGeometry, metres: float) -> BaseGeometry:
        return shapely.make_valid(shape).buffer(metres, quad_segs=QUARTER_SIDES)
