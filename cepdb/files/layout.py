"""Which columns of each record hold its time, its type and its place: those that the user named, or the usual ones.

Files and frames are both read through a `Layout`. A frame only takes its plain columns in bulk first.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import shapely

from cepdb.files import attributes, columns, geometry
from cepdb.files.options import ReadOptions
from cepdb.files.source import Origin

Names = tuple[str, ...]

_MAX_LAYOUTS = 1000
_WEST_IN_NAME = re.compile(r"(°|\(|deg\w*)[ _]?w(est)?\W*$", re.IGNORECASE)
_SOUTH_IN_NAME = re.compile(r"(°|\(|deg\w*)[ _]?s(outh)?\W*$", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Axis:
    """A coordinate's column, and where its hemisphere is: in another column, or the same for every row."""

    column: str
    hemisphere_column: str | None = None
    hemisphere: str = ""

    @property
    def is_signed(self) -> bool:
        return not (self.hemisphere_column or self.hemisphere)

    def cell(self, fields: dict[str, Any]) -> Any:
        value = fields.get(self.column)
        hemisphere = fields.get(self.hemisphere_column) if self.hemisphere_column else self.hemisphere
        return f"{value} {hemisphere}" if hemisphere and value is not None else value

    def __str__(self) -> str:
        return repr(self.column) + ("" if self.is_signed else f" with {self.hemisphere_column or self.hemisphere!r}")


@dataclass(frozen=True, slots=True)
class Layout:
    time: Names
    """A column, a date and a clock, or nothing."""
    in_utc: bool
    type: str | None
    position: tuple[Axis, Axis] | None
    geometry: str | None

    def time_value(self, fields: dict[str, Any]) -> Any:
        if len(self.time) == 1:
            return fields.get(self.time[0])
        pair = tuple(map(fields.get, self.time))
        return None if None in pair else pair or None

    def all_time_values(self, rows: Sequence[dict[str, Any]]) -> list[Any]:
        return _cells(rows, self.time[0]) if len(self.time) == 1 else list(map(self.time_value, rows))

    def all_ewkb(self, rows: Sequence[dict[str, Any]], options: ReadOptions) -> Sequence[bytes | None] | None:
        """`ewkb` for many rows that have no shape of their own. None unless that takes only plain coordinates."""
        if self.geometry or (self.position and not all(axis.is_signed for axis in self.position)):
            return None
        if not self.position:
            return [None] * len(rows)
        xs, ys = (_cells(rows, axis.column) for axis in self.position)
        return geometry.points_ewkb(xs, ys, options.plane)

    def ewkb(self, fields: dict[str, Any], shape: Any, options: ReadOptions) -> bytes | None:
        """A row's geometry: from the columns that the user named, else its own `shape`. Raises ValueError."""
        if self.geometry and (shape is None or options.geometry_column):
            shape = fields.get(self.geometry)
        if self.position and (shape is None or options.lon_column):
            lon, lat = self.position[0].cell(fields), self.position[1].cell(fields)
            return None if lon is None and lat is None else geometry.point_ewkb(lon, lat, options.plane)
        return None if shape is None else geometry.ewkb(shape, options.plane)


class Layouts:
    """The layouts of one origin. What it raises is a ValueError."""

    def __init__(self, origin: Origin) -> None:
        self.first: Layout | None = None
        """The first that has a time."""
        self._origin, self._options = origin, origin.options
        self._known: dict[Names, Layout] = {}
        self._names: Names = ()
        self._has_position = False
        options = origin.options
        given = {"geometry": options.geometry_column, "lon": options.lon_column, "lat": options.lat_column}
        self._unseen = [("--column-type", name) for name, _ in sorted(options.column_types)]
        self._unseen += [(f"--{what}-column", name) for what, name in given.items() if name]

    def of(self, names: Names, attrs: dict[str, Any]) -> tuple[Names, dict[str, Any], Layout]:
        """The names and values of a record's columns, nested ones included, and their layout."""
        fields, nested = attrs if self._origin.is_flat else columns.flattened(attrs), Names()
        if fields is not attrs:
            nested = tuple(name for name in fields if name not in attrs)
            names = (*(name for name in names if name in fields or name not in attrs), *nested)
        if (layout := self._known.get(names)) is None:
            if len(self._known) >= _MAX_LAYOUTS:
                self._known.clear()
            time = self._time(names, fields, nested)
            position, shape = _position_of(self._origin, names, fields), _geometry_of(self._origin, names, fields)
            kind = self._type(names) if time else None
            layout = Layout(time, bool(time) and columns.says_utc(time[-1]), kind, position, shape)
            self._names = self._names or names
            self._unseen = [(option, name) for option, name in self._unseen if not columns.named(names, name)]
            self._has_position |= position is not None
            if time:  # Otherwise the next record's values may show a time under these names.
                self._known[names], self.first = layout, self.first or layout
        return names, fields, layout

    def known(self, names: Names) -> Layout | None:
        """The one that has been found for these names, which has a time."""
        return self._known.get(names)

    def no_time(self, names: Names, layout: Layout) -> str:
        """Why a record has no time."""
        if layout.time:
            return f"the time is missing from {columns.listed(layout.time)}"
        if given := self._options.time_column:
            missing = next(part for part in _parts(given, names) if not columns.named(names, part))
            return columns.no_such_column(names, missing, "--time-column")
        cause = f"no time column is among {columns.listed(names)}"
        return f"{cause}. Name it with --time-column NAME, or --time-column DATE,TIME"

    def check_options(self) -> None:
        """Refuse a column that the user named and no record had. In JSON, the first objects may just lack it."""
        for option, name in self._unseen:
            raise self._origin.error(None, columns.no_such_column(self._names, name, option))
        if (self._options.lon_column or self._options.lat_column) and not self._has_position:
            raise self._origin.error(None, "give both --lon-column and --lat-column")

    def _time(self, names: Names, fields: dict[str, Any], nested: Names) -> Names:
        if given := self._options.time_column:
            found = [columns.named(names, part) for part in _parts(given, names)]
            return () if None in found else tuple(map(str, found))
        if self.first and set(self.first.time) <= set(names):
            return self.first.time
        candidates = columns.time_columns(names, fields, nested)
        if not candidates and (self.first or not (candidates := columns.holding_times(names, fields))):
            return ()
        time, *others = candidates
        if len(time) == 1:
            others += [(*time, clock) for clock in columns.bare_clocks(names, fields, *time)]
        if others:
            listed = columns.listed([",".join(other) for other in others])
            self._origin.note(f"the time could also be {listed}. Choose with --time-column")
        if self.first:
            self._origin.note(f"some events take their time from {columns.listed(time)}. Choose with --time-column")
        return time

    def _type(self, names: Names) -> str | None:
        if self._options.type:
            return None
        if given := self._options.type_column:
            if (column := columns.named(names, given)) is None:
                raise ValueError(columns.no_such_column(names, given, "--type-column"))
            return column
        return columns.usual(names, columns.TYPE_NAMES)


def _cells(rows: Sequence[dict[str, Any]], column: str) -> list[Any]:
    return list(map(dict.get, rows, repeat(column)))


def _parts(given: str, names: Names) -> list[str]:
    return [given] if given in names else given.split(",", 1)


def type_in(value: Any, column: str) -> str:
    """The type that a cell gives. Raises ValueError."""
    if isinstance(value, dict | list | None) or not (text := str(value).strip()):
        raise ValueError(f"the type is missing from {column!r}. To give every event one type, use --type")
    return text if text.isprintable() else attributes.storable(" ".join(text.split()))


def all_types_in(rows: Sequence[dict[str, Any]], column: str) -> list[str] | None:
    """The same for many rows, if each has a type, as text. Otherwise None."""
    given = _cells(rows, column)
    with suppress(ValueError):
        if {*map(type, given)} == {str}:  # To a dict, 1 is the same as 1.0 and True.
            return list(map({cell: type_in(cell, column) for cell in set(given)}.__getitem__, given))
    return None


def _geometry_of(origin: Origin, names: Names, fields: dict[str, Any]) -> str | None:
    if given := origin.options.geometry_column:
        return columns.named(names, given)
    usual = columns.usual(names, columns.GEOMETRY_NAMES)
    if usual or columns.position_columns(names):
        return usual
    return next((name for name in names if columns.is_geojson(fields.get(name))), None)


def _position_of(origin: Origin, names: Names, fields: dict[str, Any]) -> tuple[Axis, Axis] | None:
    given_lon, given_lat = origin.options.lon_column, origin.options.lat_column
    if not (given_lon or given_lat):
        return _usual_position(origin, names, fields)
    lon = columns.named(names, given_lon) if given_lon else columns.usual(names, sorted(columns.LON_WORDS))
    lat = columns.named(names, given_lat) if given_lat else columns.usual(names, sorted(columns.LAT_WORDS))
    return _axes(names, fields, lon, lat) if lon and lat else None


def _usual_position(origin: Origin, names: Names, fields: dict[str, Any]) -> tuple[Axis, Axis] | None:
    candidates = columns.position_columns(names)
    if len(candidates) > 1:
        others = "; ".join(columns.listed(pair) for pair in candidates[1:])
        origin.note(f"the position could also be {others}. Choose with --lon-column and --lat-column")
    return _axes(names, fields, *candidates[0]) if candidates else None


def usual_point(origin: Origin, names: Names, fields: dict[str, Any]) -> shapely.Point | None:
    """The position of a zone's or a lookup's row, whose columns no option names. Raises ValueError."""
    if (axes := _usual_position(origin, names, fields)) is None:
        return None
    lon, lat = (axis.cell(fields) for axis in axes)
    return None if lon is None and lat is None else shapely.Point(geometry.point(lon, lat, origin.options.plane))


def _axes(names: Names, fields: dict[str, Any], lon: str, lat: str) -> tuple[Axis, Axis]:
    east_west, north_south = columns.hemisphere_column(names, lon, True), columns.hemisphere_column(names, lat, False)
    # Whatever they are called, as in NMEA. One such letter alone could be a wind or a heading.
    after_lon, after_lat = ((*names, "")[names.index(axis) + 1] for axis in (lon, lat))
    if fields.get(after_lon) in ("E", "W") and fields.get(after_lat) in ("N", "S"):
        east_west, north_south = after_lon, after_lat
    east_west, north_south = (
        c if isinstance(fields.get(c or ""), str | None) else None for c in (east_west, north_south)
    )
    return (
        Axis(lon, east_west, "W" if _WEST_IN_NAME.search(lon) else ""),
        Axis(lat, north_south, "S" if _SOUTH_IN_NAME.search(lat) else ""),
    )
