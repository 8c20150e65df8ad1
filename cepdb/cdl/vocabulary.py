"""The names that CDL knows, and how a user's names are compared."""

from dataclasses import dataclass
from typing import Literal

from cepdb.cdl.expression import AGGREGATES

DIRECTIONS = ("N", "NE", "E", "SE", "S", "SW", "W", "NW")
"""Clockwise from north."""

BY_DISTANCE = ("NEAR", "FAR")
TOPOLOGY = ("INSIDE", "CONTAINS", "INTERSECTS", "DISJOINT", "TOUCHES", "OVERLAPS", "CROSSES", "EQUALS")
RELATIONS = DIRECTIONS + BY_DISTANCE + TOPOLOGY
OPERATORS = ("ORDER", "NEXT", "AND", "OR")
FENCES = ("ENTER", "EXIT", "CROSS", "DWELL")
COMPARISONS = ("=", "!=", "<", "<=", ">", ">=")
TESTS = frozenset(
    {"and", "or", "not", "is null", "like", "in", "RISING", "FALLING", "MATCHES", "EXISTS", *COMPARISONS, *RELATIONS}
)
"""The operations whose result is always true, false or NULL."""

OF_AN_EPISODE = frozenset({"DURATION", "PERIOD", "PATH", "POINTS"})
CALENDAR = ("SECOND", "MINUTE", "HOUR", "CLOCK", "DAY", "WEEKDAY", "MONTH", "YEAR", "DATE")
_OF_ONE_NUMBER = ("ABS", "SQRT", "EXP", "LN", "FLOOR", "CEIL", "SIN", "COS", "RADIANS", "DEGREES")
_OF_TWO_NUMBERS = ("POWER", "MOD", "ATAN2", "TURN")
NUMERIC = (*_OF_ONE_NUMBER, *_OF_TWO_NUMBERS, "ROUND")
SHAPES = frozenset(
    {"zone", "any", "ZONE", "GEOMETRY", "BUFFER", "CENTROID", "PATH", "POINTS", "POINT", "LINE", "PROJECT"}
)
"""The operations that give a shape, besides those that give an event."""

Kind = Literal["value", "event", "shape", "event or value", "wkt", "name"]


@dataclass(frozen=True)
class Signature:
    example: str
    kinds: tuple[Kind, ...]
    optional: int = 0
    """How many of the last arguments may be left out."""
    variadic: bool = False
    """Whether the last argument may be repeated."""


FUNCTIONS: dict[str, Signature] = {
    **{name: Signature("x", ("event",)) for name in ("TIME", "START", "SINCE", "OP", "ID", "TYPE", "PREV", "LABEL")},
    **{name: Signature("x, 'Europe/Vienna'", ("event or value", "value"), optional=1) for name in CALENDAR},
    **{name: Signature("x.v", ("value",)) for name in ("LOWER", "UPPER", "TRIM", "CHAR_LENGTH", "NUMBER", "TEXT")},
    **{name: Signature("x.v", ("value",)) for name in ("SIZE", *_OF_ONE_NUMBER)},
    **{name: Signature("x.v, y.v", ("value", "value")) for name in (*_OF_TWO_NUMBERS, "NULLIF")},
    **{name: Signature("x.v, y.v", ("value",), variadic=True) for name in ("LEAST", "GREATEST", "COALESCE", "CONCAT")},
    **{
        name: Signature("x, x.speed, x.course, y, y.speed, y.course", ("event", "value", "value") * 2)
        for name in ("CPA", "TCPA")
    },
    **{name: Signature("x", ("shape",)) for name in ("AREA", "LENGTH", "CENTROID", "LON", "LAT")},
    **{name: Signature("x, y", ("shape", "shape")) for name in ("DISTANCE", "BEARING", "LINE", *DIRECTIONS, *TOPOLOGY)},
    **{name: Signature("x, y, 500 m", ("shape", "shape", "value")) for name in BY_DISTANCE},
    **{name: Signature("x.v", ("value",)) for name in sorted(AGGREGATES)},
    **{name: Signature("x.v", ("event or value",)) for name in ("FIRST", "LAST")},
    **{name: Signature("x", ("event",)) for name in ("PATH", "POINTS")},
    **{name: Signature("", ()) for name in ("DURATION", "PERIOD")},
    **{name: Signature("x.id, x.v", ("value", "value")) for name in ("MIN_BY", "MAX_BY")},
    "PERCENTILE": Signature("x.v, 0.95", ("value", "value")),
    "COUNT": Signature("x", ("event or value",), optional=1),
    "PHASE": Signature("x", ("event",), optional=1),
    "ROUND": Signature("x.v, 2", ("value", "value"), optional=1),
    "SUBSTRING": Signature("x.v, 1, 3", ("value", "value", "value"), optional=1),
    "MATCHES": Signature("x.v, '^[A-Z]+$'", ("value", "value")),
    "LOOKUP": Signature("'vehicles', x.id", ("name", "value")),
    "CROSSING": Signature("x", ("event",)),
    "ETA": Signature("x, x.speed, x.course, ZONE('harbour')", ("shape", "value", "value", "shape")),
    "ALONG": Signature("x, ZONE('route')", ("shape", "shape")),
    "POINT": Signature("x.lon, x.lat", ("value", "value")),
    "PROJECT": Signature("x, 500 m, x.course", ("shape", "value", "value")),
    "SPEED": Signature("x, y", ("event", "event")),
    "BUFFER": Signature("x, 500 m", ("shape", "value")),
    "ZONE": Signature("'harbour'", ("event or value",)),
    "GEOMETRY": Signature("'POINT(11.9 57.7)'", ("wkt",)),
}


ANY_TYPE = "*"
"""The type in `(* e)`, which every stored event has but an acknowledgement."""


def overlap(one: str, other: str) -> bool:
    """Whether an event may be of both types."""
    return one == other or ANY_TYPE in (one, other)


def canonical_name(text: str) -> str:
    """The one spelling of a type or a rule's name: `Create Fine` is `CREATE-FINE`."""
    return text.upper().replace("_", "-").replace(" ", "-")
