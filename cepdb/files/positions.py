"""A position in two columns, with the hemispheres and units that go with them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any

from cepdb.files import columns, points
from cepdb.files.cells import plain
from cepdb.files.columns import LAT_WORDS, LON_WORDS, Names, rest, words
from cepdb.files.source import Origin

_UNITS = {"e5": 1e5, "e6": 1e6, "e7": 1e7, "mm": 1000, "cm": 100, "km": 0.001, "ft": 1 / 0.3048, "feet": 1 / 0.3048}
_HEMISPHERE_WORDS = frozenset({"dir", "direction", "hem", "hemi", "hemisphere", "ref", "indicator", "ns", "ew"})
_HEMISPHERE_IN_NAME = re.compile(r"(?:°|\(|deg\w*)[ _]?(w(?:est)?|s(?:outh)?)\W*$", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Axis:
    """A coordinate's column, and where its hemisphere is: in another column, or the same for every row."""

    column: str
    hemisphere_column: str | None
    hemisphere: str
    units: float  # How many make a degree, or on a plane a metre.

    @property
    def is_plain(self) -> bool:
        return not (self.hemisphere_column or self.hemisphere) and self.units == 1

    def cell(self, fields: dict[Any, Any]) -> Any:
        value = fields.get(self.column)
        if self.units != 1 and isinstance(number := plain(str(value)), int | float):
            value = round(number / self.units, 12)
        hemisphere = fields.get(self.hemisphere_column, self.hemisphere)
        return f"{value} {hemisphere}" if hemisphere and value is not None else value

    def __str__(self) -> str:
        return " with ".join(map(repr, filter(None, (self.column, self.hemisphere_column, self.hemisphere))))


@lru_cache
def candidates(names: Names) -> list[Names]:
    """The names of a longitude and a latitude differ in just that word."""
    lons, lats = ({rest(it, axis): it for it in names[::-1] if axis & {*words(it)}} for axis in (LON_WORDS, LAT_WORDS))
    pairs: dict[Names, Names] = {it: (lons[it], lats[it]) for it in reversed(lons) if it in lats}
    if not pairs and len(lons) == len(lats) == 1 and words(*lons.values())[0] in LON_WORDS - {"long"}:
        return [(*lons.values(), *lats.values())]  # Their units differ: "lon (°E)" and "lat (°N)".
    if bare := pairs.get(()) or pairs.get(("location",)):
        return [bare]
    return [pair for pair in pairs.values() if words(pair[0])[-1] not in _HEMISPHERE_WORDS] or list(pairs.values())


def usual(origin: Origin, first: dict[str, Any]) -> tuple[Axis, ...]:
    """The nearest of those with values, or else of the others. Raises ValueError if two remain."""
    filled = tuple(name for name in first if first[name] is not None or origin.is_live)
    return axes(first, columns.nearest(origin, "position", candidates(filled) or candidates(tuple(first))))


def axes(first: dict[str, Any], pair: Sequence[Any]) -> tuple[Axis, ...]:
    """Of a longitude's and a latitude's column, unless one is missing. `first` has a value of every column."""
    if not (pair and all(pair)):
        return ()
    # Letters after both are hemispheres whatever they are called, as in NMEA. One alone could be a wind or a heading.
    sides: list[Any] = list(map(dict(pairwise(first)).get, pair))
    if not (first.get(sides[0]) in ("E", "W") and first.get(sides[1]) in ("N", "S")):
        sides = [_hemisphere_column(first, pair[0], "ew|eastwest"), _hemisphere_column(first, pair[1], "ns|northsouth")]
    letters = ("".join(_HEMISPHERE_IN_NAME.findall(name))[:1].upper() for name in pair)
    units = (_UNITS.get("".join(words(name)[1:][-1:]), 1) for name in pair)  # As in latitudeE7.
    return tuple(map(Axis, pair, sides, letters, units))


def _hemisphere_column(first: dict[str, Any], axis: str, letters: str) -> str | None:
    """The column of text whose name says that it holds the hemisphere of this coordinate."""
    key, side = re.escape(columns.key(axis)), "|".join(_HEMISPHERE_WORDS)
    spelling = re.compile(f"({side})+{key}|{key}({side}|{letters})+|({letters})(indicator)?")
    return next((it for it in first if spelling.fullmatch(columns.key(it)) and isinstance(first[it], str | None)), None)


def point(position: tuple[Axis, ...], fields: dict[str, Any], plane: bool) -> bytes | None:
    """A row's point as EWKB, unless it has neither coordinate. Raises ValueError."""
    cells = [axis.cell(fields) for axis in position]
    return None if cells.count(None) == len(cells) else points.point_ewkb(cells[0], cells[1], plane)


def place_in(fields: dict[str, Any]) -> list[str]:
    """The names of what says where an object is."""
    return [lat for _, lat in candidates(tuple(fields))] or [name for name in fields if points.is_one(fields[name])]


def usual_place(origin: Origin, names: Names, attrs: dict[str, Any]) -> Any:
    """For a zone or a lookup: the geometry, which leaves the attributes, or else the position. Raises ValueError."""
    shape = attrs.pop(columns.usual(names, columns.GEOMETRY_NAMES) or "", None)
    return point(usual(origin, dict.fromkeys(names) | attrs), attrs, origin.options.plane) if shape is None else shape
