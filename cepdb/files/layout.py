"""Which columns hold the time, the type and the place: those that the user named, or the usual ones.

Each is chosen once for a file, a frame or a pipe, from the first rows that show one, and serves every row.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from itertools import repeat
from typing import Any, TypeVar

import numpy as np
import shapely

from cepdb.files import attributes, columns, geometry
from cepdb.files.cells import plain
from cepdb.files.columns import Names
from cepdb.files.source import Origin
from cepdb.files.times import TimeReader

Values = dict[str, list[Any]]
"""The first cells of each column."""
_Choice = TypeVar("_Choice", bound=Names)

ROWS_THAT_DECIDE = 100
_MAX_KINDS_OF_ROW = 1000
_YEAR = 365 * 86_400
_WEST_IN_NAME = re.compile(r"(°|\(|deg\w*)[ _]?w(est)?\W*$", re.IGNORECASE)
_SOUTH_IN_NAME = re.compile(r"(°|\(|deg\w*)[ _]?s(outh)?\W*$", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Axis:
    """A coordinate's column, and where its hemisphere is: in another column, or the same for every row."""

    column: str
    hemisphere_column: str | None = None
    hemisphere: str = ""
    units: float = 1
    """How many of its units make a degree, or on a plane a metre."""

    @property
    def is_plain(self) -> bool:
        return not (self.hemisphere_column or self.hemisphere) and self.units == 1

    def cell(self, fields: dict[str, Any]) -> Any:
        value = fields.get(self.column)
        if self.units != 1 and type(number := plain(str(value))) in (int, float):
            value = round(number / self.units, 12)  # type: ignore[operator]
        hemisphere = fields.get(self.hemisphere_column) if self.hemisphere_column else self.hemisphere
        return f"{value} {hemisphere}" if hemisphere and value is not None else value

    def __str__(self) -> str:
        hemisphere = self.hemisphere_column or self.hemisphere
        return repr(self.column) + (f" with {hemisphere!r}" if hemisphere else "")


class Layout:
    """The columns of one origin. What it raises is a ValueError."""

    def __init__(self, origin: Origin) -> None:
        self.time: Names = ()
        """A column, a date and a clock, or nothing."""
        self.wrapper_time: Names = ()
        """For the records of a list that have no time of their own."""
        self.type: str | None = None
        self.position: tuple[Axis, Axis] | None = None
        self.geometry: str | None = None
        self._origin, self._options = origin, origin.options
        self._respelled: dict[Names, dict[str, str]] = {}
        self._names: Names = ()
        options = origin.options
        given = {"geometry": options.geometry_column, "lon": options.lon_column, "lat": options.lat_column}
        self._unseen = [("--column-type", name) for name, _ in sorted(options.column_types)]
        self._unseen += [(f"--{what}-column", name) for what, name in given.items() if name]

    def choose(self, names: Iterable[str], rows: Sequence[dict[str, Any]], has_shapes: bool) -> None:
        """Choose what is not yet chosen, if these rows show it. Rows with shapes need no choice between positions."""
        flat = list(map(columns.flattened, rows))
        filled, outer = dict.fromkeys(name for row in flat for name in row), set().union(*rows)
        names = tuple(dict.fromkeys([*(name for name in names if name in filled or name not in outer), *filled]))
        values = {name: _cells(flat, name) for name in names}
        first = {name: next((cell for cell in cells if cell is not None), None) for name, cells in values.items()}
        self._names = self._names or names
        self._unseen = [(option, name) for option, name in self._unseen if not columns.named(names, name)]
        self.time = self.time or self._time(values, tuple(name for name in filled if name not in outer))
        self.type = self.type or self._type(first)
        if not has_shapes or self._options.geometry_column:
            self.geometry = self.geometry or _geometry_of(self._origin, first)
        if not (has_shapes or self.geometry) or self._options.lon_column or not columns.position_columns(names)[1:]:
            self.position = self.position or _position_of(self._origin, first)

    def fields(self, names: Names, attrs: dict[str, Any], has_shape: bool) -> dict[str, Any]:
        """A record's values, nested ones included, under the names that were chosen."""
        fields = attrs if self._origin.is_flat else columns.flattened(attrs)
        names = names if fields is attrs else tuple(fields)
        if (respelled := self._respelled.get(names)) is None:
            self.choose(names, [attrs], has_shape)
            respelled = self._spellings(names, fields)
            if len(self._respelled) >= _MAX_KINDS_OF_ROW:
                self._respelled.clear()
            if self.time or self._options.time_on_arrival:  # Or the next record may show a time under these names.
                self._respelled[names] = respelled
        return fields | {name: fields.get(other) for name, other in respelled.items()} if respelled else fields

    def time_value(self, fields: dict[str, Any], time: Names = ()) -> Any:
        if len(time := time or self.time) < 2:
            return fields.get(time[0]) if time else None
        day, clock = map(fields.get, time)
        if day is None or clock is None:
            return None
        return day, timedelta(seconds=clock) if time[1] in self._origin.durations else clock

    def all_time_values(self, rows: Sequence[dict[str, Any]]) -> list[Any]:
        return _cells(rows, self.time[0]) if len(self.time) == 1 else list(map(self.time_value, rows))

    def all_ewkb(self, rows: Sequence[dict[str, Any]]) -> Sequence[bytes | None] | None:
        """`ewkb` for many rows that have no shape of their own. None unless that takes only plain coordinates."""
        if self.geometry or (self.position and not all(axis.is_plain for axis in self.position)):
            return None
        if not self.position:
            return [None] * len(rows)
        xs, ys = (_cells(rows, axis.column) for axis in self.position)
        return geometry.points_ewkb(xs, ys, self._options.plane)

    def ewkb(self, fields: dict[str, Any], shape: Any) -> bytes | None:
        """A row's geometry: from the columns that the user named, else its own `shape`."""
        options = self._options
        if self.geometry and (shape is None or options.geometry_column):
            shape = fields.get(self.geometry)
        if self.position and (shape is None or options.lon_column):
            lon, lat = self.position[0].cell(fields), self.position[1].cell(fields)
            return None if lon is None and lat is None else geometry.point_ewkb(lon, lat, options.plane)
        return None if shape is None else geometry.ewkb(shape, options.plane)

    def no_time(self, names: Names) -> str:
        """Why a record has no time."""
        if self.time:
            advice = ". To read only one of its lists, use --layer" if self._origin.inherited else ""
            return f"the time is missing from {columns.listed(self.time)}{advice}"
        if given := self._options.time_column:
            missing = next(part for part in _parts(given, names) if not columns.named(names, part))
            return columns.no_such_column(names, missing, "--time-column")
        advice = "--time-on-arrival" if self._origin.is_live else "--time-column DATE,TIME"
        return f"no time column is among {columns.listed(names)}. Name it with --time-column NAME, or use {advice}"

    def check_options(self) -> None:
        """Refuse a column that the user named and no record had. In JSON, the first objects may just lack it."""
        for option, name in self._unseen:
            raise self._origin.error(None, columns.no_such_column(self._names, name, option))
        if (self._options.lon_column or self._options.lat_column) and not self.position:
            raise self._origin.error(None, "give both --lon-column and --lat-column")

    def _spellings(self, names: Names, fields: dict[str, Any]) -> dict[str, str]:
        """How these names spell the chosen ones. A type or a position in other columns is refused, not lost."""
        options, axes = self._options, tuple(axis.column for axis in self.position or ())
        chosen = [name for name in (*self.time, self.type, self.geometry, *axes) if name and name not in names]
        respelled = {name: other for name in chosen if (other := columns.named(names, name))}
        lacking = set(chosen) - set(respelled)
        if self.type in lacking and (kind := self._type(fields)) and fields.get(kind) is not None:
            raise _either("type", [(str(self.type),), (kind,)], "--type-column or --type")
        for pair in columns.position_columns(names) if lacking & set(axes) and not options.lon_column else ():
            if fields.get(pair[0]) is not None and not columns.is_former(pair[0]):
                raise _either("position", [axes, pair], "--lon-column and --lat-column")
        return respelled

    def _time(self, values: Values, nested: Names) -> Names:
        options, names = self._options, tuple(values)
        if options.time_on_arrival:
            return ()
        if options.time_column:
            found = [columns.named(names, part) for part in _parts(options.time_column, names)]
            return () if None in found else tuple(map(str, found))
        ranks = columns.time_ranks(values, nested, bool(options.time_unit))

        def order(time: Names) -> tuple[int, ...]:
            place = _distance(self._origin, time[0], time[0] in nested)
            return max(ranks[time], columns.LAST_RESORTS - 1), *place, ranks[time], not columns.says_utc(time[-1])

        def seconds(time: Names) -> Any:
            reader, cells = TimeReader(options), zip(*(values[name] for name in time), strict=True)
            with suppress(ValueError):
                return np.array(
                    [reader.read(c if c[1:] else c[0]).timestamp() if None not in c else np.nan for c in cells]
                )
            return np.array([np.inf])

        if not (best := _best(ranks, order)):
            return ()
        # A device's counter may look like a time since 1970. A written time shows that it is years off, and races.
        written = [t for t in ranks if order(t)[:4] == order(best[0])[:4] and _is_written(values[t[0]])]
        if written and not _is_written(values[best[0][0]]) and len(best[0]) == 1:
            counted, clock = seconds(best[0]), seconds(min(written, key=order))
            if counted.shape == clock.shape and (both := np.isfinite(counted + clock)).any():
                counted, clock = counted[both], clock[both]
                if abs(counted - clock).max() > _YEAR and np.ptp(counted) >= 100 * np.ptp(clock):
                    best = _best(written, order) + ([] if 2 * len(set(clock)) > len(clock) > 1 else best)
        for other in best[1:]:
            one, two = seconds(best[0]), seconds(other)
            is_same = one.shape == two.shape and not np.isinf(one).any() and np.allclose(one, two, 0, 1, True)
            if not is_same and columns.named(best[0], other[0]) is None:
                raise _either("time", best, "--time-column")
        outer = _best([time for time in ranks if order(time)[:2] == (order(best[0])[0], True)], order)
        self.wrapper_time = outer[0] if len(outer) == 1 and outer != best else ()
        return best[0]

    def _type(self, first: dict[str, Any]) -> str | None:
        if self._options.type:
            return None
        if given := self._options.type_column:
            if (column := columns.named(tuple(first), given)) is None:
                raise ValueError(columns.no_such_column(tuple(first), given, "--type-column"))
            return column
        return columns.usual([name for name in first if type(first[name]) is not list], columns.TYPE_NAMES)


def _is_written(cells: list[Any]) -> bool:
    return any(columns.ISO_TIME.match(str(cell)) for cell in cells)


def _distance(origin: Origin, name: str, is_nested: bool) -> tuple[int, int, int]:
    """A record's own column beats its wrapper's, a new value an old one, and an outer column an inner one."""
    return name.partition(".")[0] in origin.inherited, columns.is_former(name), name.count(".") if is_nested else 0


def _best(candidates: Iterable[_Choice], order: Callable[[_Choice], tuple[int, ...]]) -> list[_Choice]:
    ranked = sorted(candidates, key=order)
    return [candidate for candidate in ranked if order(candidate) == order(ranked[0])]


def _either(what: str, candidates: Sequence[Names], option: str) -> ValueError:
    return ValueError(f"the {what} could be {' or '.join(repr(','.join(c)) for c in candidates)}. Choose with {option}")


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


def _geometry_of(origin: Origin, first: dict[str, Any]) -> str | None:
    names = tuple(first)
    if given := origin.options.geometry_column:
        return columns.named(names, given)
    usual = columns.usual(names, columns.GEOMETRY_NAMES)
    if usual or origin.options.lon_column or columns.position_columns(names):
        return usual
    best = _best([(name,) for name in names if geometry.is_one(first[name])], lambda c: _distance(origin, c[0], True))
    if best[1:]:
        raise _either("geometry", best, "--geometry-column")
    return best[0][0] if best else None


def _position_of(origin: Origin, fields: dict[str, Any]) -> tuple[Axis, Axis] | None:
    names, given_lon, given_lat = tuple(fields), origin.options.lon_column, origin.options.lat_column
    if not (given_lon or given_lat):
        return _usual_position(origin, names, fields)
    lon, lat = columns.named(names, given_lon or "lon"), columns.named(names, given_lat or "lat")
    return _axes(names, fields, lon, lat) if lon and lat else None


def _usual_position(origin: Origin, names: Names, fields: dict[str, Any]) -> tuple[Axis, Axis] | None:
    best = _best(columns.position_columns(names), lambda pair: _distance(origin, pair[0], True))
    if best[1:]:
        raise _either("position", best, "--lon-column and --lat-column")
    return _axes(names, fields, *best[0]) if best else None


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
        Axis(lon, east_west, "W" if _WEST_IN_NAME.search(lon) else "", columns.units(lon)),
        Axis(lat, north_south, "S" if _SOUTH_IN_NAME.search(lat) else "", columns.units(lat)),
    )
