"""The names of columns: how they are compared, and how one of several candidates is chosen."""

import difflib
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any

from cepdb.files.options import ReadOptions
from cepdb.files.source import Origin, quoted

Names = tuple[str, ...]

LON_WORDS = frozenset({"lon", "lng", "long", "longitude", "longitud"})
LAT_WORDS = frozenset({"lat", "latitude", "latitud"})
_SYNONYMS = dict.fromkeys(LON_WORDS, "lon") | dict.fromkeys(LAT_WORDS, "lat")
_FORMER_WORDS = frozenset({"before", "old", "prev", "previous"})  # As in a log of changes.
_OPTIONS = {"type": "--type-column or --type", "position": "--lon-column and --lat-column"}
# Each list is in order of preference, spelled as `key` gives names.
TYPE_NAMES = ("eventtype", "type", "event", "activity", "conceptname")
GEOMETRY_NAMES = ("geometry", "geom", "wkt", "thegeom")
ZONE_NAMES = ("name", "zonename", "zone", "title", "label", "id")
RADIUS_NAMES = ("radius", "radiusm", "radiusmeters", "radiusmetres", "rad")
DEEPEST = 5


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=GPS)(?=[A-Z])", " ", name).casefold())


@lru_cache(maxsize=4096)
def key(name: str) -> str:
    """The name without its case and punctuation."""
    return "".join(_SYNONYMS.get(word, word) for word in words(name)) or name


def rest(name: str, without: frozenset[str]) -> Names:
    return tuple(word for word in words(name) if word not in without)


def flattened(attrs: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """The attributes, with the members of an object in its place, under names such as `position.lat`."""
    if not prefix and dict not in map(type, attrs.values()):
        return attrs
    fields: dict[str, Any] = {}
    for name, value in attrs.items():
        if type(value) is dict and not is_geojson(value) and prefix.count(".") < DEEPEST:
            fields |= flattened(value, f"{prefix}{name}.")
        else:
            fields[f"{prefix}{name}"] = value
    return fields


def is_geojson(value: Any) -> bool:
    """Whether a value is a GeoJSON geometry."""
    return type(value) is dict and "type" in value and ("coordinates" in value or "geometries" in value)


def usual(columns: Collection[str], names: Iterable[str]) -> str | None:
    """The column with the first of these names, whatever its case and punctuation."""
    by_key = {key(column): column for column in reversed(list(columns))}
    return next(filter(None, map(by_key.get, names)), None)


def named(columns: Collection[str], name: str) -> str | None:
    """The column that the user means by this name."""
    return name if name in columns else usual(columns, [key(name)])


def chosen(columns: Sequence[str], names: Iterable[str], given: str | None, what: str) -> str | None:
    """The column that is `given` with `--WHAT-column`, or else a usual one. Raises ValueError."""
    if not given:
        return usual(columns, names)
    if (column := named(columns, given)) is None:
        raise ValueError(no_such_column(columns, given, f"--{what}-column"))
    return column


def given_type(options: ReadOptions, column: str) -> str | None:
    """The type that the user named for a column."""
    found = {name: kind for name, kind in options.column_types if named([column], name)}
    options.found.update(found)
    return next(iter(found.values()), None)


def distance(origin: Origin, name: str, is_nested: bool = True) -> tuple[int, int, int]:
    """A record's own column beats its wrapper's, a new value an old one, and an outer column an inner one."""
    is_former = not _FORMER_WORDS.isdisjoint(words(name))
    return name.partition(".")[0] in origin.inherited, is_former, name.count(".") if is_nested else 0


def best(candidates: Iterable[Names], order: Callable[[Names], tuple[int, ...]]) -> list[Names]:
    """All that come first."""
    groups = (list(alike) for _, alike in groupby(sorted(candidates, key=order), order))
    return next(groups, [])


def nearest(origin: Origin, what: str, candidates: Iterable[Names]) -> Names:
    return only(what, best(candidates, lambda names: distance(origin, names[0])))


def only(what: str, candidates: Sequence[Names]) -> Names:
    """The one candidate for the time, the type or the place, if there is any. Raises ValueError if two remain."""
    if len(candidates) > 1:
        either = " or ".join(repr(",".join(names)) for names in candidates)
        raise ValueError(f"the {what} could be {either}. Choose with {_OPTIONS.get(what, f'--{what}-column')}")
    return next(iter(candidates), ())


def no_such_column(columns: Sequence[str], name: str, option: str) -> str:
    """The message for a column that the user named and the file lacks."""
    near = difflib.get_close_matches(name, columns, n=1)
    advice = f"Did you mean {near[0]!r}?" if near else f"The columns are {listed(columns)}"
    return f"there is no column {name!r} ({option}). {advice}"


def listed(columns: Sequence[str]) -> str:
    """Column names for a message."""
    return ", ".join(map(quoted, columns[:30])) + (", …" if columns[30:] else "") or "none"
