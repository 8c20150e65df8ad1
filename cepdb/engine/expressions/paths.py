"""Aggregates of places. Their states are lists of plain numbers, of a fixed greatest length."""

from typing import Any

from cepdb.engine.expressions.aggregates import Aggregate
from cepdb.space import Geom, Point, Space

_MOST_POINTS = 1000


def aggregates_of_places(space: Space) -> dict[str, Aggregate]:
    """LENGTH is that of a PATH, and CENTROID that of some POINTS. Each takes a shape, or NULL."""
    centroid, distance = space.centroid, space.distance

    def keep(state: list[Any], geom: Geom | None) -> list[Any]:
        """The count, the stride, every stride-th point as x and y, and the last point."""
        if geom is None:
            return state
        count, stride, kept, _ = state
        x, y = centroid(geom)
        if count % stride == 0:
            kept += x, y
        if len(kept) // 2 + (count % stride > 0) > _MOST_POINTS:
            stride, kept = 2 * stride, [kept[k + axis] for k in range(0, len(kept), 4) for axis in (0, 1)]
        return [count + 1, stride, kept, [x, y]]

    def measure(state: list[float], geom: Geom | None) -> list[float]:
        """The length, and the last point."""
        if geom is None:
            return state
        point = centroid(geom)
        return [state[0] + distance((state[1], state[2]), point) if state else 0.0, *point]

    def weigh(state: list[Any], geom: Geom | None) -> list[Any]:
        """The count, the first point, and the sum of the others' offsets from it, the short way round."""
        if geom is None:
            return state
        x, y = geom if type(geom) is tuple else centroid(geom)
        if not state:
            return [1, x, y, 0.0, 0.0]
        count, x0, y0, east, north = state
        return [count + 1, x0, y0, east + _wrapped(x - x0, space), north + (y - y0)]

    def middle(state: list[Any]) -> Point | None:
        return (_wrapped(state[1] + state[3] / state[0], space), state[2] + state[4] / state[0]) if state else None

    return {
        "PATH": Aggregate(_no_points, keep, lambda state: space.path(_points(state)) if state[0] else None),
        "POINTS": Aggregate(_no_points, keep, lambda state: space.collect(_points(state))),
        "LENGTH": Aggregate(list, measure, lambda state: state[0] if state else None),
        "CENTROID": Aggregate(list, weigh, middle),
    }


def _no_points() -> list[Any]:
    return [0, 1, [], None]


def _points(state: list[Any]) -> list[Point]:
    count, stride, kept, last = state
    points = list(zip(kept[::2], kept[1::2], strict=True))
    return [*points, (last[0], last[1])] if count and (count - 1) % stride else points


def _wrapped(x: float, space: Space) -> float:
    return x if -180 <= x <= 180 or not space.wraps else (x + 180) % 360 - 180
