"""The functions of CDL, on plain values and on events."""

from collections.abc import Callable
from datetime import datetime, tzinfo
from functools import cache, lru_cache, partial
from operator import attrgetter
from typing import Any
from zoneinfo import ZoneInfo

from cepdb.engine.expressions import motion, text
from cepdb.engine.expressions.arithmetic import NUMERIC, arithmetic
from cepdb.engine.expressions.comparing import equal, extreme
from cepdb.engine.model.tokens import OP, PHASE, SINCE, TYPE
from cepdb.engine.model.values import SECOND, Time, clock, find, instant, metres, number, to_datetime, wall_clock
from cepdb.space import Figure, Space, ways
from cepdb.space.compass import DIRECTIONS
from cepdb.timezones import timezones

TOUCHING = ("INSIDE", "CONTAINS", "INTERSECTS", "TOUCHES", "OVERLAPS", "CROSSES", "EQUALS")
"""The relations that hold only at distance 0."""

Function = Callable[..., Any]
_CALENDAR: dict[str, Callable[[datetime], Any]] = {
    **{name: attrgetter(name.lower()) for name in ("SECOND", "MINUTE", "HOUR", "DAY", "MONTH", "YEAR")},
    "CLOCK": lambda at: _seconds(((at.hour * 60 + at.minute) * 60 + at.second) * SECOND + at.microsecond),
    "WEEKDAY": datetime.isoweekday,
    "DATE": lambda at: at.date().isoformat(),
}


@cache
def strict(space: Space, time: type[Time]) -> dict[str, Function]:
    """Those that are NULL if any argument is. Where their signature has an event, they get its token."""

    def by_distance(function: Function) -> Function:
        return lambda *args: None if (distance := metres(args[-1])) is None else function(*args[:-1], distance)

    from_wkt = lru_cache(maxsize=1024)(space.from_wkt)
    return {
        **{op: partial(arithmetic, op, time) for op in "+-*/"},
        "neg": partial(arithmetic, "-", time, 0),
        **NUMERIC,
        **{name: partial(_calendar_part, name, time) for name in _CALENDAR},
        "like": text.like,
        "LOWER": lambda value: value.lower() if type(value) is str else None,
        "UPPER": lambda value: value.upper() if type(value) is str else None,
        "TRIM": text.trim,
        "CHAR_LENGTH": text.char_length,
        "MATCHES": text.matches,
        "SUBSTRING": text.substring,
        "NUMBER": text.to_number,
        "TEXT": text.to_text,
        "SIZE": lambda value: len(value) if type(value) is list else None,
        "item": _item,
        **{name: space.relation(name) for name in (*DIRECTIONS, *TOUCHING, "DISJOINT")},
        "NEAR": by_distance(space.relation("NEAR")),
        "FAR": by_distance(space.relation("FAR")),
        "BUFFER": by_distance(lru_cache(maxsize=256)(space.buffer)),
        "DISTANCE": space.distance,
        "BEARING": space.bearing,
        "AREA": space.area,
        "LENGTH": space.length,
        "CENTROID": space.centroid,
        "LON": lambda geom: space.centroid(geom)[0],
        "LAT": lambda geom: space.centroid(geom)[1],
        "GEOMETRY": lambda v: from_wkt(v) if type(v) is str else v if isinstance(v, tuple | Figure) else None,
        "TIME": lambda event: time(event.time),
        "START": lambda event: time(event.origin.start if event.origin else event.time),
        "SINCE": lambda event: None if (since := event.attrs.get(SINCE)) is None else time(since),
        "OP": lambda event: event.attrs.get(OP),
        "PHASE": lambda event: event.attrs.get(PHASE),
        "TYPE": lambda event: event.attrs.get(TYPE),
        "ID": lambda event: None if event.is_composite else event.id,
        "ZONE_ID": lambda event: event.zone and event.zone.id,
        "POINT": partial(motion.point, space),
        "LINE": space.line,
        "PROJECT": partial(motion.projected, space),
        "ETA": partial(motion.arrival, space),
        "ALONG": partial(ways.along, space),
        "SPEED": partial(motion.speed, space),
        "CPA": lambda *movers: motion.closest_approach(space, *movers)[0],
        "TCPA": lambda *movers: motion.closest_approach(space, *movers)[1],
    }


@cache
def lenient(time: type[Time]) -> dict[str, Callable[[list[Any]], Any]]:
    """Those that take NULLs, and their arguments as a list."""
    return {
        "LEAST": partial(extreme, pick=min, time=time),
        "GREATEST": partial(extreme, pick=max, time=time),
        "COALESCE": lambda values: next((value for value in values if value is not None), None),
        "CONCAT": text.concat,
        "NULLIF": lambda values: None if equal(values[0], values[1], time) else values[0],
    }


def _item(values: Any, position: Any) -> Any:
    """Of a list from 0, or from its end if negative. Of an object, by name."""
    if type(values) is not list:
        return find(values, position) if type(position) is str else None
    index = number(position)
    return values[int(index)] if index is not None and index % 1 == 0 and -len(values) <= index < len(values) else None


def _calendar_part(name: str, time: type[Time], value: Any, zone_name: Any = None) -> Any:
    zone = time.zone if zone_name is None else _zone(zone_name) if type(zone_name) is str else None
    if name in ("SECOND", "MINUTE", "HOUR", "CLOCK") and (shown := clock(value)) is not None:
        return _seconds(shown) if name == "CLOCK" else _CALENDAR[name](to_datetime(shown))
    at = instant(value, time)
    return None if at is None or zone is None else _CALENDAR[name](wall_clock(at, zone))


def _seconds(micros: int) -> float:
    return micros / SECOND if micros % SECOND else micros // SECOND


@lru_cache(maxsize=1024)
def _zone(name: str) -> tzinfo | None:
    return ZoneInfo(known) if (known := timezones().get(name.casefold())) else None
