"""Which columns hold the time, the position and the type."""

import difflib
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from cepdb.files.source import quoted

# Each list is in order of preference, spelled as `_key` gives names.
_TIME_NAMES = ("occurredat", "timestamp", "basedatetime", "datetime", "eventtime", "time")
_FIX_NAMES = ("fixtime", "tst", "isotst", "gpstime", "devicetime")  # Trackers also say when a fix was sent or stored.
_EPOCH_NAMES = ("ts", "epoch", "unixtime", "t")
_CLOCK_WORDS = frozenset({"time", "datetime", "hora", "horario", "heure", "zeit", "uhrzeit", "ora", "tijd"})
_DATE_WORDS = frozenset({"date", "day", "fecha", "data", "datum"})
LON_WORDS = frozenset({"lon", "lng", "long", "longitude", "longitud"})
LAT_WORDS = frozenset({"lat", "latitude", "latitud"})
_HEMISPHERE_WORDS = frozenset({"dir", "direction", "hem", "hemi", "hemisphere", "ref", "indicator", "ns", "ew"})
_FORM_WORDS = frozenset({"utc", "gmt", "local", "hhmm", "hhmmss", "yyyymmdd"})
TYPE_NAMES = ("eventtype", "type", "event", "activity", "conceptname")
GEOMETRY_NAMES = ("geometry", "geom", "wkt", "thegeom")
ZONE_NAMES = ("name", "zonename", "zone", "title", "label", "id")
RADIUS_NAMES = ("radius", "radiusm", "radiusmeters", "radiusmetres", "rad")
_DEEPEST = 5

_CLOCK_ONLY = re.compile(r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?\s*([ap]\.?m\.?|z|utc|[-+][\d:]+)?", re.IGNORECASE)
BARE_CLOCK = re.compile(r"(\d{1,6})(\.\d+)?", re.ASCII)
_DAY_NUMBER = re.compile(r"\d{5,6}(\.0)?")
_HAS_CLOCK = re.compile(r"\d:\d\d")
MIDNIGHT = re.compile(r"[T ]0?0:00(:00(\.0+)?)?$")
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d")
_HAS_DATE = re.compile(r"\d[-/.]\d+[-/.]\d|[^\W\d]{3}.*\d{4}|\d[- ][^\W\d]{3}|^(19|20)\d{6}$|^1\d{9}")


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=GPS)(?=[A-Z])", " ", name).casefold())


@lru_cache(maxsize=4096)
def _key(name: str) -> str:
    return "".join(_words(name))


def flattened(attrs: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """The attributes, with the members of an object in its place, under names such as `position.lat`."""
    if not prefix and dict not in map(type, attrs.values()):
        return attrs
    fields: dict[str, Any] = {}
    for name, value in attrs.items():
        if type(value) is dict and not is_geojson(value) and prefix.count(".") < _DEEPEST:
            fields |= flattened(value, f"{prefix}{name}.")
        else:
            fields[f"{prefix}{name}"] = value
    return fields


def is_geojson(value: Any) -> bool:
    """Whether a value is a GeoJSON geometry."""
    return type(value) is dict and "type" in value and ("coordinates" in value or "geometries" in value)


def usual(columns: Sequence[str], names: Iterable[str]) -> str | None:
    """The column with the first of these names, whatever its case and punctuation."""
    return _usual(tuple(columns), tuple(names))


@lru_cache(maxsize=4096)  # Zones and lookups ask again for each row.
def _usual(columns: tuple[str, ...], names: tuple[str, ...]) -> str | None:
    by_key = {_key(column): column for column in reversed(columns)}
    return next((by_key[name] for name in names if name in by_key), None)


def named(columns: Sequence[str], name: str) -> str | None:
    """The column that the user means by this name."""
    return name if name in columns else usual(columns, [_key(name)] if _key(name) else [])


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
    key, words = _key(name), _words(name)
    if key in (*_TIME_NAMES, *_FIX_NAMES, *_EPOCH_NAMES) or "timestamp" in key:
        return True
    return len(words) <= 4 and (words[-1:] == ["at"] or not (_CLOCK_WORDS | _DATE_WORDS).isdisjoint(words))


def says_utc(name: str) -> bool:
    """Whether the column's name says that its times are UTC."""
    return not {"utc", "gmt"}.isdisjoint(_words(name)) and not re.search(r"[-+−]\s*\d", name)


def time_columns(columns: Sequence[str], row: dict[str, Any], nested: Sequence[str] = ()) -> list[tuple[str, ...]]:
    """The best candidates for the time, judged by their names and one row: each a column, or a date and a clock.

    Those that are `nested` come second, and go by the last part of their names.
    """
    paths = {path.rpartition(".")[2]: path for path in reversed(nested)}
    inner = {name: row.get(path) for name, path in reversed(paths.items())}
    outer = _named_for_time([column for column in columns if column not in nested], row)
    return outer or [tuple(map(paths.__getitem__, names)) for names in _named_for_time(list(inner), inner)]


def holding_times(columns: Sequence[str], row: dict[str, Any]) -> list[tuple[str, ...]]:
    """The candidates that remain when no name suggests a time."""
    return [(column,) for column in columns if _ISO_TIME.match(str(row.get(column)))]


def bare_clocks(columns: Sequence[str], row: dict[str, Any], day: str) -> list[str]:
    """The columns that may give a date its clock without colons, or may be lengths of time."""
    if _HAS_CLOCK.search(MIDNIGHT.sub("", str(row.get(day)))) or _DATE_WORDS.isdisjoint(_words(day)):
        return []
    timed = (column for column in columns if not _CLOCK_WORDS.isdisjoint(_words(column)))
    return [column for column in timed if BARE_CLOCK.fullmatch(str(row.get(column)))]


def _named_for_time(columns: Sequence[str], row: dict[str, Any]) -> list[tuple[str, ...]]:
    suggestive = [column for column in columns if may_hold_time(column)]
    dates = [column for column in suggestive if _HAS_DATE.search(str(row.get(column, "")))]
    clocks = [column for column in suggestive if _CLOCK_ONLY.fullmatch(str(row.get(column, "")))]
    days = [column for column in dates if not _DATE_WORDS.isdisjoint(_words(column))]
    if {"date", "time"} <= set(map(_key, columns)):  # A date that is a mere number must not leave its clock alone.
        named_date = (column for column in columns if _key(column) == "date")
        days = days or [column for column in named_date if _DAY_NUMBER.fullmatch(str(row.get(column)))]
    pairs: list[tuple[str, ...]] = [(day, clock) for day in days for clock in clocks]
    matching = [pair for pair in pairs if _rest(pair[0], _DATE_WORDS) == _rest(pair[1], _CLOCK_WORDS)]
    bare: list[tuple[str, ...]] = [
        (day, clock)
        for day in days
        for clock in bare_clocks(suggestive, row, day)
        if _rest(day, _DATE_WORDS | _FORM_WORDS) == _rest(clock, _CLOCK_WORDS | _FORM_WORDS)
    ]
    small = [column for column in suggestive if days and BARE_CLOCK.fullmatch(str(row.get(column)))]
    whole = [column for column in suggestive if column not in clocks + small]
    preferences: list[list[tuple[str, ...]]] = [
        _sole(usual(whole, _TIME_NAMES[:-1])),
        _sole(usual([column for column in whole if column in dates], ["time"])),
        [(column,) for column in whole if "timestamp" in _key(column)],
        _sole(usual(whole, ["time", *_FIX_NAMES])),
        matching or pairs or bare,
        [(column,) for column in dates if column not in days],
        _sole(usual(whole, _EPOCH_NAMES[:-1])),
        [(column,) for column in days],
        _sole(usual(suggestive, ["time", "date"])),
    ]
    best = next(filter(None, preferences), [])
    return [names for names in best if says_utc(names[-1])] or best


def _sole(column: str | None) -> list[tuple[str, ...]]:
    return [(column,)] if column else []


def _rest(name: str, without: frozenset[str]) -> tuple[str, ...]:
    return tuple(word for word in _words(name) if word not in without)


@lru_cache
def position_columns(columns: tuple[str, ...]) -> list[tuple[str, str]]:
    """The best candidates for longitude and latitude: names that differ in just that word."""
    lons = [column for column in columns if not LON_WORDS.isdisjoint(_words(column))]
    lats = [column for column in columns if not LAT_WORDS.isdisjoint(_words(column))]
    pairs = [(lon, lat) for lon in lons for lat in lats if _rest(lon, LON_WORDS) == _rest(lat, LAT_WORDS)]
    pairs = [pair for pair in pairs if _words(pair[0])[-1] not in _HEMISPHERE_WORDS] or pairs
    bare = [pair for pair in pairs if _rest(pair[0], LON_WORDS) in ((), ("location",))]
    if not pairs and len(lons) == len(lats) == 1 and _words(lons[0])[0] in LON_WORDS - {"long"}:
        return [(lons[0], lats[0])]  # Their units differ: "lon (°E)" and "lat (°N)".
    return bare[:1] or pairs


def is_latitude(name: str) -> bool:
    return not LAT_WORDS.isdisjoint(_words(name))


def hemisphere_column(columns: Sequence[str], axis: str, longitude: bool) -> str | None:
    """The column whose name says that it holds E or W for this longitude, or N or S for this latitude."""
    axis_words, letters = (LON_WORDS, ("ew", "eastwest")) if longitude else (LAT_WORDS, ("ns", "northsouth"))
    for column in columns:
        words = _words(column)
        is_of_axis = not axis_words.isdisjoint(words) and not _HEMISPHERE_WORDS.isdisjoint(words)
        if column != axis and is_of_axis and _rest(column, axis_words | _HEMISPHERE_WORDS) == _rest(axis, axis_words):
            return column
    prefixes, suffixes = ("", _key(axis)), ("", "indicator")
    spellings = (prefix + name + suffix for name in letters for prefix in prefixes for suffix in suffixes)
    return usual([column for column in columns if column != axis], spellings)
