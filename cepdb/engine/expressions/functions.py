"""The functions of CDL, on plain values. Those of `strict` give NULL for any NULL argument."""

from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal
from functools import lru_cache, partial
from typing import Any

from cepdb.engine.model.values import arithmetic, extreme, number
from cepdb.space import Space
from cepdb.space.compass import DIRECTIONS

TOUCHING = ("INSIDE", "CONTAINS", "INTERSECTS", "TOUCHES", "OVERLAPS", "CROSSES", "EQUALS")
"""The relations that hold only at distance 0."""

Function = Callable[..., Any]


def strict(space: Space) -> dict[str, Function]:
    def by_distance(function: Function) -> Function:
        return lambda *args: None if (metres := _metres(args[-1])) is None else function(*args[:-1], metres)

    near, far = space.relation("NEAR"), space.relation("FAR")
    return {
        **{op: partial(arithmetic, op) for op in "+-*/"},
        **{name: space.relation(name) for name in (*DIRECTIONS, *TOUCHING, "DISJOINT")},
        "neg": partial(arithmetic, "-", 0),
        "ABS": lambda value: None if (n := number(value)) is None else abs(n),
        "ROUND": _round,
        "LOWER": lambda text: text.lower() if type(text) is str else None,
        "UPPER": lambda text: text.upper() if type(text) is str else None,
        "NEAR": by_distance(near),
        "FAR": by_distance(far),
        "BUFFER": by_distance(lru_cache(maxsize=256)(space.buffer)),
        "DISTANCE": space.distance,
        "BEARING": space.bearing,
        "AREA": space.area,
        "LENGTH": space.length,
        "CENTROID": space.centroid,
        "LON": lambda geom: space.centroid(geom)[0],
        "LAT": lambda geom: space.centroid(geom)[1],
        "GEOMETRY": lru_cache(maxsize=1024)(space.from_wkt),
    }


def _metres(value: Any) -> float | None:
    metres = number(value)
    return None if metres is None else float(min(max(metres, -1e18), 1e18))


def _round(value: Any, places: Any = 0) -> Any:
    """Halves go away from zero, as in SQL."""
    value, places = number(value), number(places)
    if value is None or places is None or abs(places) > 400 or abs(value) > 10**400:
        return None
    step = Decimal(1).scaleb(-int(places))
    rounded = Decimal(str(value)).quantize(step, ROUND_HALF_UP, Context(prec=1000))
    return int(rounded) if places <= 0 or type(value) is int else float(rounded)


LENIENT: dict[str, Callable[[list[Any]], Any]] = {
    "LEAST": partial(extreme, pick=min),
    "GREATEST": partial(extreme, pick=max),
    "COALESCE": lambda values: next((value for value in values if value is not None), None),
}
