"""Where a way meets a shape, and how far along a line a place is."""

from functools import lru_cache
from math import hypot

import numpy as np
import shapely

from cepdb.space.arrays import Floats
from cepdb.space.base import Space
from cepdb.space.geodesy import degree_lengths
from cepdb.space.geom import Figure, Geom, Point, shape_of
from cepdb.space.topology import meets

_STEP, _MOST_STEPS = 1000.0, 2000
"""A geodesic is drawn as straight steps. Over a kilometre, those are a few centimetres from it."""
_HAIR = 1e-9
"""Rounding may leave a way this far, in coordinates, from a point that it leads through."""


def meeting(space: Space, start: Point, end: Point, shape: Geom) -> tuple[float, float] | None:
    """After what shares of its length the straight line between two points first meets a shape, and last leaves it."""
    ((x, y), (last_x, last_y)), shared = _shared(space, [start, end], shape)
    if not (length := hypot(last_x - x, last_y - y)):
        return (0.0, 1.0) if meets(start, shape) else None
    east, north = (last_x - x) / length, (last_y - y) / length
    shares = [min(max(((px - x) * east + (py - y) * north) / length, 0.0), 1.0) for px, py in shared]
    return (min(shares), max(shares)) if shares else None


def between(space: Space, start: Point, end: Point, share: float) -> Point:
    x = start[0] + share * float(_short(space, end[0] - start[0]))
    return float(_short(space, x)), start[1] + share * (end[1] - start[1])


def way_to(space: Space, start: Point, bearing: float, most: float, shape: Geom) -> float | None:
    """The metres along a geodesic until it first meets a shape, if they are at most `most`."""
    corners = shapely.get_coordinates(shape_of(shape))
    farthest = float(space.course(*np.broadcast_to(start, corners.shape).T, *corners.T)[1].max())
    if (length := min(most, 1.1 * farthest)) <= 0:
        return None
    steps = min(int(length / _STEP) + 1, _MOST_STEPS) if space.wraps else 1
    x, y, bearings = (np.full(steps + 1, value) for value in (*start, bearing))
    xs, ys = space.ahead(x, y, bearings, np.linspace(0, length, steps + 1))
    way, shared = _shared(space, list(zip(xs.tolist(), ys.tolist(), strict=True)), shape)
    if not shared:
        return None
    first = shapely.line_locate_point(shapely.linestrings(way), shapely.points(shared)).min()
    before = [0, *np.hypot(*np.diff(way, axis=0).T).cumsum()]
    return float(np.interp(first, before, np.linspace(0, length, steps + 1)))


def along(space: Space, place: Geom, line: Geom) -> float | None:
    """The metres from the start of a line to its point nearest a place. The parts of a line count in their order."""
    if isinstance(line, tuple) or (legs := _legs(space, line)) is None:
        return None
    (x, y), (starts, moves, before) = space.centroid(place), legs
    # Each leg's nearest point is found on a flat map of the place's surroundings, and is then measured properly.
    scale = np.array(degree_lengths(np.array(y))) if space.wraps else np.ones(2)
    offsets, flat = np.column_stack([_short(space, x - starts[:, 0]), y - starts[:, 1]]) * scale, moves * scale
    squares = (flat * flat).sum(axis=1)
    shares = np.clip((offsets * flat).sum(axis=1) / np.where(squares, squares, 1), 0, 1)
    leg = int(((offsets - shares[:, None] * flat) ** 2).sum(axis=1).argmin())
    nearest = starts[leg] + shares[leg] * moves[leg]
    return float(before[leg] + space.course(*starts[leg], *nearest)[1])


@lru_cache(maxsize=256)
def _legs(space: Space, line: Figure) -> tuple[Floats, Floats, Floats] | None:
    """Where each starts, its change of coordinates, and the metres before it."""
    parts = [part for part in shapely.get_parts(line.given) if isinstance(part, shapely.LineString)]
    if not parts:
        return None
    corners = [shapely.get_coordinates(part) for part in parts]
    starts, ends = np.vstack([own[:-1] for own in corners]), np.vstack([own[1:] for own in corners])
    lengths = space.course(*starts.T, *ends.T)[1]
    moves = np.column_stack([_short(space, ends[:, 0] - starts[:, 0]), ends[:, 1] - starts[:, 1]])
    return starts, moves, np.cumsum(lengths) - lengths


def _shared(space: Space, way: list[Point], shape: Geom) -> tuple[list[Point], list[Point]]:
    """A way, without its jumps at the antimeridian, and the ends of the pieces that it then shares with a shape."""
    turns, xs = [0], [x for x, _ in way]
    if space.wraps and (max(xs) - min(xs) > 180 or max(map(abs, xs)) >= 180):
        way = [(x, y) for x, (_, y) in zip(np.unwrap(xs, period=360).tolist(), way, strict=True)]
        turns += [turn for turn in (-360, 360) if any(abs(x + turn) <= 180 for x, _ in way)]
    shared: list[Point] = []
    for turn in turns:
        line = shapely.linestrings([(x + turn, y) for x, y in way])
        if isinstance(shape, tuple):
            found = [list(shape)] if shapely.dwithin(line, shape_of(shape), _HAIR) else []
        else:
            found = shapely.get_coordinates(shapely.intersection(line, _valid(shape))).tolist()
        shared += [(x - turn, y) for x, y in found]
    return way, shared


@lru_cache(maxsize=1024)
def _valid(figure: Figure) -> shapely.Geometry:
    """GEOS refuses to cut with a polygon that crosses itself."""
    return shapely.make_valid(figure.shape)


def _short(space: Space, east: Floats | float) -> Floats | float:
    return np.where(np.abs(east) > 180, (east + 180) % 360 - 180, east) if space.wraps else east
