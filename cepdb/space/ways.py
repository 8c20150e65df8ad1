"""Where a way meets a shape, and how far along a line a place is."""

from functools import lru_cache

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
    if start == end:
        return (0.0, 1.0) if meets(start, shape) else None
    return _meeting(space, np.array([start[0], end[0]]), np.array([start[1], end[1]]), shape)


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
    met = _meeting(space, xs, ys, shape)
    return None if met is None else met[0] * length / steps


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


def _meeting(space: Space, xs: Floats, ys: Floats, shape: Geom) -> tuple[float, float] | None:
    """The first and the last place that a way shares with a shape, each counted in the way's steps."""
    turns = [0]
    if space.wraps and (max(listed := xs.tolist()) - min(listed) > 180 or max(map(abs, listed)) >= 180):
        xs = np.unwrap(xs, period=360)
        turns += [turn for turn in (-360, 360) if (abs(xs + turn) <= 180).any()]
    target, found = shape_of(shape), list[float]()
    for turn in turns:
        way = shapely.linestrings(np.array([xs + turn, ys]).T)
        if isinstance(shape, tuple):
            shared = [list(shape)] if shapely.dwithin(way, target, _HAIR) else []
        else:
            shared = shapely.get_coordinates(shapely.intersection(way, _valid(shape))).tolist()
        found += shapely.line_locate_point(way, shapely.points(shared)).tolist() if shared else []
    if not found:
        return None
    lengths = [0, *np.hypot(xs[1:] - xs[:-1], ys[1:] - ys[:-1]).cumsum()]
    first, last = np.interp([min(found), max(found)], lengths, np.arange(len(xs))).tolist()
    return first, last


@lru_cache(maxsize=1024)
def _valid(figure: Figure) -> shapely.Geometry:
    """GEOS refuses to cut with a polygon that crosses itself."""
    return shapely.make_valid(figure.shape)


def _short(space: Space, east: Floats | float) -> Floats | float:
    return np.where(np.abs(east) > 180, (east + 180) % 360 - 180, east) if space.wraps else east
