"""Finding, for a whole batch of geometries at once, the zones that each is related to."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from typing import Any, TypeAlias, cast

import numpy as np
import shapely

from cepdb.space import topology
from cepdb.space.arrays import Flags, Floats, Indices, Shapes
from cepdb.space.base import Space
from cepdb.space.cells import Cells
from cepdb.space.compass import DIRECTIONS, sector
from cepdb.space.geom import Figure, Geom, Point, Segment, coordinates_of, shapes_of
from cepdb.space.occupancy import Occupancy
from cepdb.space.points import Points
from cepdb.space.rings import Rings

Pairs: TypeAlias = tuple[Indices, Indices]

# Relations that no tree can narrow down look at every pair, this many at a time.
_PAIRS_AT_ONCE = 1_000_000
_WORTH_A_MAP, _WORTH_CELLS, _WORTH_MAKING_RINGS, _WORTH_RINGS = 500, 50, 200, 16


class ShapeIndex:
    """A fixed list of zones."""

    def __init__(self, space: Space, zones: Sequence[Geom]) -> None:
        self._space = space
        self._zones = list(zones)
        self._shapes = shapes_of(zones)
        shapely.prepare(self._shapes)
        for zone, shape in zip(zones, self._shapes.tolist(), strict=True):
            if isinstance(zone, Figure):
                zone.shape = shape  # It would work out the same, much more slowly.
        self._tree = shapely.STRtree(self._shapes)

    def query(self, relation: str, geoms: Sequence[Geom] | Points, distance: float | None = None) -> Pairs:
        """Each (i, j) for which the relation holds from `geoms[i]` to zone j, once, in order of i."""
        if not len(geoms) or not self._zones:
            return np.empty(0, np.intp), np.empty(0, np.intp)
        if isinstance(geoms, Points):  # Each must have a position.
            if relation in ("INSIDE", "INTERSECTS"):
                return self._holding(geoms.xs, geoms.ys)
            geoms = cast("Sequence[Geom]", geoms.listed())
        if relation in ("NEAR", "FAR") and distance is None:
            raise TypeError(f"{relation} needs a distance")
        if relation == "NEAR":
            return self._near(geoms, distance or 0.0)
        if relation in ("FAR", "DISJOINT", *DIRECTIONS):
            return self._scan(relation, geoms, distance)
        kinds = set(map(type, geoms))
        if relation in ("INSIDE", "INTERSECTS") and kinds == {tuple}:
            if len(geoms) == 1 and (boxed := self._cells.holding_one(*cast("Point", geoms[0]))) is not None:
                hits = [j for j in boxed if shapely.intersects_xy(self._shapes[j], *cast("Point", geoms[0]))]
                return np.zeros(len(hits), np.intp), np.array(hits, np.intp)
            return self._holding(*coordinates_of(cast("Sequence[Point]", geoms)).T)
        if relation == "INTERSECTS" and kinds <= {tuple, Segment}:
            return self._crossed(geoms)
        return self._related(relation, shapes_of(geoms))

    def warm_up(self) -> None:
        """Build now what the first batch of points would wait for."""
        if self._zones:
            _ = self._cells, self._rings

    def _related(self, relation: str, shapes: Shapes) -> Pairs:
        i, j = self._tree.query(shapes)
        holds = topology.hold(relation, shapes[i], self._shapes[j])
        return i[holds], j[holds]

    def _holding(self, xs: Floats, ys: Floats) -> Pairs:
        boxed = self._cells.holding(xs, ys) if len(xs) >= _WORTH_CELLS else None
        # Given a predicate, the tree would prepare each point and not the zones.
        i, j = boxed or self._tree.query(shapely.points(xs, ys))
        xs, ys = xs[i], ys[i]
        uses_rings = len(j) >= (_WORTH_RINGS if "_rings" in vars(self) else _WORTH_MAKING_RINGS)
        holds = self._rings.hold(j, xs, ys) if uses_rings else shapely.intersects_xy(self._shapes[j], xs, ys)
        return i[holds], j[holds]

    def _crossed(self, lines: Sequence[Any]) -> Pairs:
        ends = [line.ends if type(line) is Segment else (line, line) for line in lines]
        starts, stops = coordinates_of(chain.from_iterable(ends)).reshape(-1, 2, 2).transpose(1, 0, 2)
        may_wrap = np.abs(starts[:, 0] - stops[:, 0]) > 180
        likely = np.flatnonzero(may_wrap | self._may_meet(np.minimum(starts, stops), np.maximum(starts, stops)))
        found, j = self._related("INTERSECTS", shapes_of([lines[position] for position in likely.tolist()]))
        return likely[found], j

    def _may_meet(self, lows: Floats, highs: Floats) -> Flags:
        return self._occupancy.may_meet(lows, highs) if len(lows) >= _WORTH_A_MAP else np.ones(len(lows), dtype=bool)

    @cached_property
    def _cells(self) -> Cells:
        return Cells(shapely.bounds(self._shapes))

    @cached_property
    def _rings(self) -> Rings:
        return Rings(self._shapes)

    @cached_property
    def _occupancy(self) -> Occupancy:
        return Occupancy(shapely.bounds(self._shapes))

    def _near(self, geoms: Sequence[Geom], metres: float) -> Pairs:
        if not metres >= 0:
            return np.empty(0, np.intp), np.empty(0, np.intp)
        shapes = shapes_of(geoms)
        boxes, owners = self._space.reaches(shapely.bounds(shapes), metres)
        # A box's diagonal has the same bounds, and is quicker to make.
        found, j = self._tree.query(shapely.linestrings(boxes.reshape(-1, 2, 2)))
        i = owners[found]
        if len(owners) > len(geoms):
            i, j = np.divmod(np.unique(i * len(self._zones) + j), len(self._zones))
        if not len(i):
            return i, j
        holds, doubtful = self._space.screen(shapes[i], self._shapes[j], metres)
        for pair in np.flatnonzero(doubtful):
            holds[pair] = self._space.distance(geoms[i[pair]], self._zones[j[pair]]) <= metres
        return i[holds], j[holds]

    def _scan(self, relation: str, geoms: Sequence[Geom], distance: float | None) -> Pairs:
        size = max(1, _PAIRS_AT_ONCE // len(self._zones))
        found = []
        for start in range(0, len(geoms), size):
            some = geoms[start : start + size]
            if relation in DIRECTIONS:
                origins = np.repeat(self._centroids_of(some), len(self._zones), axis=0)
                bearings, metres = self._space.course(*origins.T, *np.tile(self._centroids, (len(some), 1)).T)
                holds = (sector(bearings % 360) == DIRECTIONS.index(relation)) & (metres > 0)
            else:
                holds = np.ones((len(some), len(self._zones)), dtype=bool)
                holds[self.query("NEAR" if relation == "FAR" else "INTERSECTS", some, distance)] = False
            found.append(np.flatnonzero(holds) + start * len(self._zones))
        return np.divmod(np.concatenate(found), len(self._zones))

    @cached_property
    def _centroids(self) -> Floats:
        return self._centroids_of(self._zones)

    def _centroids_of(self, geoms: Sequence[Geom]) -> Floats:
        return np.array([self._space.centroid(geom) for geom in geoms], dtype=float)
