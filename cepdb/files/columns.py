"""Which columns hold the time, the position and the type."""

import difflib
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from cepdb.files.source import quoted

Names = tuple[str, ...]

# Each list is in order of preference, spelled as `_key` gives names.
_TIME_NAMES = ("occurredat", "timestamp", "basedatetime", "datetime", "eventtime", "time")
_FIX_NAMES = ("fixtime", "tst", "isotst", "gpstime", "devicetime")  # Trackers also say when a fix was sent or stored.
# All that may be the time, best first: those names, and between them what `time_ranks` finds by values.
_PAIRS = ("a date and its clock", "a date and a clock", "a date and a number")
_RANKS: Names = (*_TIME_NAMES, "a timestamp", *_FIX_NAMES, *_PAIRS, "a likely count", "ts", "epoch", "unixtime")
_RANKS += ("date", "an instant", "the day", "a day", "an unnamed instant", "a count")
AN_INSTANT, A_DAY, A_COUNT = map(_RANKS.index, ("an instant", "a day", "a count"))
_CLOCK_WORDS = frozenset({"time", "datetime", "hora", "horario", "heure", "zeit", "uhrzeit", "ora", "tijd"})
_DATE_WORDS = frozenset({"date", "day", "fecha", "data", "datum"})
LON_WORDS = frozenset({"lon", "lng", "long", "longitude", "longitud"})
LAT_WORDS = frozenset({"lat", "latitude", "latitud"})
_HEMISPHERE_WORDS = frozenset({"dir", "direction", "hem", "hemi", "hemisphere", "ref", "indicator", "ns", "ew"})
_FORM_WORDS = _CLOCK_WORDS | _DATE_WORDS | frozenset({"utc", "gmt", "local", "hhmm", "hhmmss", "yyyymmdd"})
_UNITS = {"e5": 1e5, "e6": 1e6, "e7": 1e7, "mm": 1000, "cm": 100, "km": 0.001, "ft": 1 / 0.3048, "feet": 1 / 0.3048}
TYPE_NAMES = ("eventtype", "type", "event", "activity", "conceptname")
GEOMETRY_NAMES = ("geometry", "geom", "wkt", "thegeom")
ZONE_NAMES = ("name", "zonename", "zone", "title", "label", "id")
RADIUS_NAMES = ("radius", "radiusm", "radiusmeters", "radiusmetres", "rad")
DEEPEST = 5

_CLOCK_ONLY = re.compile(r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?\s*([ap]\.?m\.?|z|utc|[-+][\d:]+)?", re.IGNORECASE)
BARE_CLOCK = re.compile(r"(\d{1,6})(\.\d+)?", re.ASCII)
SPREADSHEET_DAY = re.compile(r"[34]\d{4}(\.\d+)?")
_AMOUNT = re.compile(r"-?\d{1,8}(\.\d+)?( ?[a-z]+)?|(\d+ days?,? )?\d+:\d\d.{0,14}|P[\dT]\S+|True|False")
COMPACT = re.compile(r"((?:19|20)\d\d(?:0[1-9]|1[0-2])(?:[0-2]\d|3[01]))((?:[01]\d|2[0-3])(?:[0-5]\d){1,2})?")
_HAS_CLOCK = re.compile(r"\d:\d\d|\d{10}")
MIDNIGHT = re.compile(r"[T ]0?0:00(:00(\.0+)?)?(Z|[-+]\d\d:\d\d)?$")
ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
_HAS_DATE = re.compile(r"\d[-/.]\d+[-/.]\d|[^\W\d]{3}.*\d{4}|\d[- ][^\W\d]{3}|^(19|20)\d{6}$|^1\d{9}")


def words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=GPS)(?=[A-Z])", " ", name).casefold())


@lru_cache(maxsize=4096)
def _key(name: str) -> str:
    return "".join("lon" if word in LON_WORDS else "lat" if word in LAT_WORDS else word for word in words(name))


def flattened(attrs: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """The attributes, with the members of an object in its place, under names such as `position.lat`."""
    if not prefix and dict not in map(type, attrs.values()):
        return attrs
    fields: dict[str, Any] = {}
    for name, value in attrs.items():
        if type(value) is dict and not is_geojson(value) and prefix.count(".") < DEEPEST:
            fields |= flattened(value, f"{prefix}{name}.")
        else:
            fields[f"{prefix}{name}" if prefix else name] = value
    return fields


def is_geojson(value: Any) -> bool:
    """Whether a value is a GeoJSON geometry."""
    return type(value) is dict and "type" in value and ("coordinates" in value or "geometries" in value)


def usual(columns: Sequence[str], names: Iterable[str]) -> str | None:
    """The column with the first of these names, whatever its case and punctuation."""
    by_key = {_key(column): column for column in reversed(columns)}
    return next((by_key[name] for name in names if name in by_key), None)


def named(columns: Sequence[str], name: str) -> str | None:
    """The column that the user means by this name."""
    return name if name in columns else usual(columns, [_key(name)] if _key(name) else [])


def chosen(columns: Sequence[str], names: Iterable[str], given: str | None, what: str) -> str | None:
    """The column that is `given` with `--WHAT-column`, or else a usual one. Raises ValueError."""
    if not given:
        return usual(columns, names)
    if (column := named(columns, given)) is None:
        raise ValueError(no_such_column(columns, given, f"--{what}-column"))
    return column


def no_such_column(columns: Sequence[str], name: str, option: str) -> str:
    """The message for a column that the user named and the file lacks."""
    near = difflib.get_close_matches(name, columns, n=1)
    advice = f"Did you mean {near[0]!r}?" if near else f"The columns are {listed(columns)}"
    return f"there is no column {name!r} ({option}). {advice}"


def listed(columns: Sequence[str]) -> str:
    """Column names for a message."""
    return ", ".join(map(quoted, columns[:30])) + (", …" if columns[30:] else "") or "none"


@lru_cache(maxsize=4096)
def may_hold_time(name: str) -> bool:
    """Whether the name alone suggests a time or a date."""
    key, parts = _key(name), words(name)
    if key in (*_RANKS, "t", "now", "lastupdated") or "timestamp" in key:
        return True
    return len(parts) <= 4 and (parts[-1:] == ["at"] or not (_CLOCK_WORDS | _DATE_WORDS).isdisjoint(parts))


def says_utc(name: str) -> bool:
    """Whether the column's name says that its times are UTC."""
    return not {"utc", "gmt"}.isdisjoint(words(name)) and not re.search(r"[-+−]\s*\d", name)


def time_ranks(values: dict[str, list[Any]], nested: Names, has_unit: bool) -> dict[Names, int]:
    """Each column, or date and clock, that may be the time, by its name and its first values. The lowest is best.

    Those that are `nested` go by the last part of their names.
    """
    leaves = {column: column.rpartition(".")[2] if column in nested else column for column in values}
    texts = {column: [str(v) for v in cells if v is not None] or [""] for column, cells in values.items()}
    kinds: dict[Names, str] = {}
    for column, leaf in leaves.items():
        key, first = _key(leaf), texts[column][0]
        is_named = key in _RANKS or "timestamp" in key
        if not may_hold_time(leaf):
            kinds[column,] = "an unnamed instant" if ISO_TIME.match(first) else ""
        elif all(_AMOUNT.fullmatch(text) and not COMPACT.fullmatch(text) for text in texts[column]):
            is_likely = has_unit or all(map(SPREADSHEET_DAY.fullmatch, texts[column]))
            kinds[column,] = "" if not is_named else "a likely count" if is_likely else "a count"
        elif is_named and key != "date":
            kinds[column,] = key if key in _RANKS else "a timestamp"
        elif any(is_instant(MIDNIGHT.sub("", text)) for text in texts[column]):
            kinds[column,] = "date" if is_named else "an instant"
        else:
            kinds[column,] = "the day" if is_named else "a day" if _HAS_DATE.search(first) else ""
    days = [day for (day,), kind in kinds.items() if kind in ("the day", "a day", "a likely count")]
    # Instants that all have one clock are the midnights of another zone.
    days += [day for day in texts if kinds[day,] == "date" and len({t[10:] for t in texts[day]}) == 1 < len(texts[day])]
    for day in (day for day in days if not _DATE_WORDS.isdisjoint(words(leaves[day]))):
        for clock in (clock for clock in leaves if clock != day and may_hold_time(leaves[clock])):
            if _CLOCK_ONLY.fullmatch(texts[clock][0]):
                is_its_own = _rest(day, _DATE_WORDS) == _rest(clock, _CLOCK_WORDS)
                kinds[day, clock] = "a date and its clock" if is_its_own else "a date and a clock"
            elif BARE_CLOCK.fullmatch(texts[clock][0]) and _rest(day, _FORM_WORDS) == _rest(clock, _FORM_WORDS):
                kinds[day, clock] = "a date and a number"
    return {names: _RANKS.index(kind) for names, kind in kinds.items() if kind}


def is_instant(text: str) -> bool:
    """Whether a value has both a date and a clock, or is a count since 1970."""
    return bool(_HAS_DATE.search(text) and _HAS_CLOCK.search(text))


def _rest(name: str, without: frozenset[str]) -> tuple[str, ...]:
    return tuple(word for word in words(name) if word not in without)


@lru_cache
def position_columns(columns: tuple[str, ...]) -> list[tuple[str, str]]:
    """The candidates for longitude and latitude: names that differ in just that word."""
    lons = [column for column in columns if not LON_WORDS.isdisjoint(words(column))]
    lats = [column for column in columns if not LAT_WORDS.isdisjoint(words(column))]
    pairs = [(lon, lat) for lon in lons for lat in lats if _rest(lon, LON_WORDS) == _rest(lat, LAT_WORDS)]
    pairs = [pair for pair in pairs if words(pair[0])[-1] not in _HEMISPHERE_WORDS] or pairs
    bare = [pair for pair in pairs if _rest(pair[0], LON_WORDS) in ((), ("location",))]
    if not pairs and len(lons) == len(lats) == 1 and words(lons[0])[0] in LON_WORDS - {"long"}:
        return [(lons[0], lats[0])]  # Their units differ: "lon (°E)" and "lat (°N)".
    return bare[:1] or list({_key(lon): (lon, lat) for lon, lat in pairs}.values())


def units(name: str) -> float:
    """How many make a degree or a metre, of the unit that a coordinate's name ends in, as `latitudeE7` does."""
    return _UNITS.get("".join(words(name)[1:][-1:]), 1)


def hemisphere_column(columns: Sequence[str], axis: str, longitude: bool) -> str | None:
    """The column whose name says that it holds E or W for this longitude, or N or S for this latitude."""
    key, side, letters = _key(axis), "|".join(_HEMISPHERE_WORDS), "ew|eastwest" if longitude else "ns|northsouth"
    spelling = re.compile(f"({side})+{key}|{key}({side}|{letters})+|({letters})(indicator)?")
    return next((column for column in columns if spelling.fullmatch(_key(column))), None)
