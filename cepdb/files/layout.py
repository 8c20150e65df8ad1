"""Which columns hold the time, the type and the place: those that the user named, or the usual ones.

Each is chosen once for a file, a frame or a pipe, from the first rows that show one, and serves every row.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from cepdb.files import attributes, columns, geometry, kinds
from cepdb.files.attributes import cells_of
from cepdb.files.cells import plain
from cepdb.files.columns import A_COUNT, A_DAY, AN_INSTANT, Names
from cepdb.files.source import Origin
from cepdb.files.times import TimeReader

ROWS_THAT_DECIDE = 100
_MAX_KINDS_OF_ROW = 1000
_FORMER_WORDS = frozenset({"before", "old", "prev", "previous"})  # As in a log of changes.
_YEAR = 365 * 86_400
_HEMISPHERE_IN_NAME = re.compile(r"(?:°|\(|deg\w*)[ _]?(?:(w)(?:est)?|(s)(?:outh)?)\W*$", re.IGNORECASE)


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

    def cell(self, fields: dict[str, Any]) -> Any:
        value = fields.get(self.column)
        if self.units != 1 and isinstance(number := plain(str(value)), int | float):
            value = round(number / self.units, 12)
        hemisphere = fields.get(self.hemisphere_column) if self.hemisphere_column else self.hemisphere
        return f"{value} {hemisphere}" if hemisphere and value is not None else value

    def __str__(self) -> str:
        hemisphere = self.hemisphere_column or self.hemisphere
        return repr(self.column) + (f" with {hemisphere!r}" if hemisphere else "")


class Layout:
    """The columns of one origin. What it raises is a ValueError."""

    def __init__(self, origin: Origin) -> None:
        self.time: Names = ()  # A column, a date and a clock, or nothing.
        self.wrapper_time: Names = ()  # For the records of a list that have no time of their own.
        self.in_utc = False
        self.type: str | None = None
        self.position: tuple[Axis, ...] = ()
        self.geometry: str | None = None
        self.takes_shapes = not origin.options.lon_column  # Whether a record's own shape is its place.
        self._origin, self._options = origin, (options := origin.options)
        self._respelled: dict[Names, dict[str, str]] = {}
        self._names: Names = ()
        given = {"geometry": options.geometry_column, "lon": options.lon_column, "lat": options.lat_column}
        self._unseen = [("--column-type", name) for name, _ in options.column_types]
        self._unseen += [(f"--{what}-column", name) for what, name in given.items() if name]

    def choose(self, names: Iterable[str], rows: Sequence[dict[str, Any]], has_shapes: bool) -> None:
        """Choose what is not yet chosen, if these rows show it. Rows with shapes need no choice between positions."""
        options, flat = self._options, list(map(columns.flattened, rows))
        filled, outer = dict.fromkeys(name for row in flat for name in row), set().union(*rows)
        names = tuple(dict.fromkeys([*(name for name in names if name in filled or name not in outer), *filled]))
        values = {name: cells_of(flat, name) for name in names}
        first = {name: next((cell for cell in cells if cell is not None), None) for name, cells in values.items()}
        self._unseen = [(option, name) for option, name in self._unseen if not columns.named(names, name)]
        self.time = self.time or self._time(values, tuple(name for name in filled if name not in outer))
        self.in_utc = any(map(columns.says_utc, self.time[-1:]))
        own = {name: cell for name, cell in first.items() if name.partition(".")[0] not in self._origin.inherited}
        self.type = self.type or self._type(first if options.type_column else own) or self._type(first)
        self._choose_place(first, own, has_shapes)
        kinds.note_counts(self._origin, flat, (*self._names, *self.time, *self.wrapper_time))
        self._names = self._names or names

    def _choose_place(self, first: dict[str, Any], own: dict[str, Any], has_shapes: bool) -> None:
        """A shape beats a geometry column, and that a position. An option switches off whatever would beat it."""
        origin, options = self._origin, self._options
        if options.lon_column:
            has_shapes = False
        elif options.geometry_column:
            self.geometry = self.geometry or columns.named(tuple(first), options.geometry_column)
            self.takes_shapes = not self.geometry
        else:  # A depot's place, in the wrapper, is not that of its vans.
            first = own if self.position or self.geometry or place_in(own) else first
            self.geometry = self.geometry or (None if has_shapes else _geometry(origin, first))
        if not ((has_shapes or self.geometry) and columns.position_columns(tuple(first))[1:]):
            self.position = self.position or _position(origin, first, options.lon_column, options.lat_column)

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

    def fits(self, names: Names) -> bool:
        """Whether rows with these names are known to have each chosen column at their top, under its own name."""
        return self._respelled.get(names) == {} and bool(self.time)

    def time_value(self, fields: dict[str, Any]) -> Any:
        """A record's own time, or else its wrapper's. It is one cell, or a date and a clock."""
        for time in self.time, self.wrapper_time:
            if len(time) == 1 and (value := fields.get(time[0])) is not None:
                return value
            if len(time) > 1 and None not in (cells := tuple(map(fields.get, time))):
                return (cells[0], timedelta(seconds=fields[time[1]])) if time[1] in self._origin.durations else cells
        return None

    def all_time_values(self, rows: Sequence[dict[str, Any]]) -> list[Any]:
        return cells_of(rows, self.time[0]) if len(self.time) == 1 else list(map(self.time_value, rows))

    def all_ewkb(self, rows: Sequence[dict[str, Any]]) -> Sequence[bytes | None] | None:
        """`ewkb` for many rows that have no shape of their own. None unless that takes only plain coordinates."""
        if self.geometry or not all(axis.is_plain for axis in self.position):
            return None
        axes = [cells_of(rows, axis.column) for axis in self.position]
        return geometry.points_ewkb(axes[0], axes[1], self._options.plane) if axes else [None] * len(rows)

    def ewkb(self, fields: dict[str, Any], shape: Any) -> bytes | None:
        """A row's geometry: the first that it has of its own `shape`, the geometry column and the position."""
        if shape is None or not self.takes_shapes:
            shape = fields.get(self.geometry)  # type: ignore[arg-type]
        return _point(self._origin, self.position, fields) if shape is None else geometry.ewkb(self._origin, shape)

    def no_time(self, names: Names) -> str:
        """Why a record has no time."""
        if self.time:
            advice = ". To read only one of its lists, use --layer" if self._origin.inherited else ""
            return f"the time is missing from {columns.listed(self.time)}{advice}"
        if given := self._options.time_column:
            return columns.no_such_column(names, given, "--time-column")
        advice = "--time-on-arrival" if self._origin.is_live else "--time-column DATE,TIME"
        return f"no time column is among {columns.listed(names)}. Name it with --time-column NAME, or use {advice}"

    def check_options(self) -> None:
        """Refuse a column that the user named and no record had. In JSON, the first objects may just lack it."""
        for option, name in (it for it in self._unseen if not columns.named(list(self._options.found), it[1])):
            raise self._origin.error(None, columns.no_such_column(self._names, name, option))
        if (self._options.lon_column or self._options.lat_column) and not self.position:
            raise self._origin.error(None, "give both --lon-column and --lat-column")

    def _spellings(self, names: Names, fields: dict[str, Any]) -> dict[str, str]:
        """How these names spell the chosen ones. A type or a position in other columns is refused, not lost."""
        options, axes = self._options, tuple(axis.column for axis in self.position)
        chosen = [name for name in (*self.time, self.type, self.geometry, *axes) if name and name not in names]
        respelled = {name: other for name in chosen if (other := columns.named(names, name))}
        lacking = set(chosen) - set(respelled)
        if self.type in lacking and (kind := self._type(fields)) and fields.get(kind) is not None:
            raise _either("type", [(str(self.type),), (kind,)], "--type-column or --type")
        for pair in columns.position_columns(names) if lacking & set(axes) and not options.lon_column else ():
            if fields.get(pair[0]) is not None and not any(_distance(self._origin, pair[0], False)):
                raise _either("position", [axes, pair], "--lon-column and --lat-column")
        return respelled

    def _time(self, values: dict[str, list[Any]], nested: Names) -> Names:
        if given := self._options.time_column:
            found = [columns.named(tuple(values), part) for part in ([given] if given in values else given.split(","))]
            return () if None in found else tuple(map(str, found))
        ranks = columns.time_ranks(values, nested, bool(self._options.time_unit))

        def order(time: Names) -> tuple[int, ...]:
            (is_outer, *place), rank = _distance(self._origin, time[0], time[0] in nested), ranks[time]
            return rank == A_COUNT, is_outer, max(rank, AN_INSTANT), *place, rank, not columns.says_utc(time[-1])

        def seconds(*times: Names) -> list[list[float]]:
            """Of each candidate, in the rows that have them all. Nothing if they cannot be read."""
            rows = [n for n in range(len(values[times[0][0]])) if all(values[time[0]][n] for time in times)]
            with suppress(ValueError):
                return [[TimeReader(self._options).read(values[c][n]).timestamp() for n in rows] for (c,) in times]
            return [[] for _ in times]

        if self._options.time_on_arrival or not (best := _best(ranks, order)):
            return ()
        peers = [time for time in ranks if order(time)[:5] == order(best[0])[:5]]
        written = _best((time for time in peers if any(map(columns.ISO_TIME.match, map(str, values[time[0]])))), order)
        if written and _is_counter(*(read := seconds(best[0], written[0]))):
            is_running = 2 * len(set(read[1])) > len(read[1]) > 1  # Else it may be the time of something else.
            best = written if is_running else written + best
        for other in (other for other in best[1:] if not columns.named(best[0], other[0])):
            if max((abs(a - b) for a, b in zip(*seconds(best[0], other), strict=True)), default=1) >= 1:
                raise _either("time", best, "--time-column")
        outer = _best([time for time in ranks if order(time)[:3] == (False, True, AN_INSTANT)], order)
        if outer and ranks[best[0]] == A_DAY:  # Such as the day on which a van in a snapshot was bought.
            raise _either("time", best + outer, "--time-column")
        self.wrapper_time = outer[0] if len(outer) == 1 and outer != best else ()
        return best[0]

    def _type(self, first: dict[str, Any]) -> str | None:
        options, names = self._options, [name for name in first if type(first[name]) is not list]
        return None if options.type else columns.chosen(names, columns.TYPE_NAMES, options.type_column, "type")


def _geometry(origin: Origin, first: dict[str, Any]) -> str | None:
    """The column with a usual name. Where there is no position either, any whose value is surely a geometry."""
    if (usual := columns.usual(tuple(first), columns.GEOMETRY_NAMES)) or columns.position_columns(tuple(first)):
        return usual
    found = [(name,) for name in place_in(first)]
    return _nearest(origin, "geometry", found, "--geometry-column")[0] if found else None


def place_in(fields: dict[str, Any]) -> list[str]:
    """The names of what says where an object is."""
    pairs = columns.position_columns(tuple(fields))
    return [lat for _, lat in pairs] or [name for name in fields if geometry.is_one(fields[name])]


def _is_counter(counts: list[float], written: list[float]) -> bool:
    """A device's counter may look like a time since 1970. Beside a written time, it is years off and races."""
    is_off = any(abs(count - time) > _YEAR for count, time in zip(counts, written, strict=True))
    return is_off and max(counts) - min(counts) >= 100 * (max(written) - min(written))


def _distance(origin: Origin, name: str, is_nested: bool) -> tuple[int, int, int]:
    """A record's own column beats its wrapper's, a new value an old one, and an outer column an inner one."""
    is_former = not _FORMER_WORDS.isdisjoint(columns.words(name))
    return name.partition(".")[0] in origin.inherited, is_former, name.count(".") if is_nested else 0


def _best(candidates: Iterable[Names], order: Callable[[Names], tuple[int, ...]]) -> list[Names]:
    ranked = sorted(candidates, key=order)
    return [candidate for candidate in ranked if order(candidate) == order(ranked[0])]


def _either(what: str, candidates: Sequence[Names], option: str) -> ValueError:
    return ValueError(f"the {what} could be {' or '.join(repr(','.join(c)) for c in candidates)}. Choose with {option}")


def _nearest(origin: Origin, what: str, candidates: Iterable[Names], option: str) -> Names:
    if (best := _best(candidates, lambda names: _distance(origin, names[0], True)))[1:]:
        raise _either(what, best, option)
    return best[0]


def type_in(value: Any, column: str) -> str:
    """The type that a cell gives. Raises ValueError."""
    if isinstance(value, dict | list | None) or not (text := str(value).strip()):
        raise ValueError(f"the type is missing from {column!r}. To give every event one type, use --type")
    return text if text.isprintable() else attributes.storable(" ".join(text.split()))


def usual_place(origin: Origin, names: Names, attrs: dict[str, Any]) -> Any:
    """For a zone or a lookup: the geometry, which leaves the attributes, or else the position. Raises ValueError."""
    shape = attrs.pop(columns.usual(names, columns.GEOMETRY_NAMES) or "", None)
    return _point(origin, _position(origin, dict.fromkeys(names) | attrs), attrs) if shape is None else shape


def _point(origin: Origin, position: tuple[Axis, ...], fields: dict[str, Any]) -> bytes | None:
    lon, lat = (position[0].cell(fields), position[1].cell(fields)) if position else (None, None)
    return None if lon is None and lat is None else geometry.point_ewkb(lon, lat, origin.options.plane)


def _position(origin: Origin, first: dict[str, Any], lon: Any = None, lat: Any = None) -> tuple[Axis, ...]:
    names, filled = tuple(first), (name for name in first if first[name] is not None or origin.is_live)
    if lon or lat:
        lon, lat = columns.named(names, lon or "lon"), columns.named(names, lat or "lat")
    elif pairs := columns.position_columns(tuple(filled)) or columns.position_columns(names):
        lon, lat = _nearest(origin, "position", pairs, "--lon-column and --lat-column")
    if not (lon and lat):
        return ()
    # Letters after both are hemispheres whatever they are called, as in NMEA. One alone could be a wind or a heading.
    sides: list[Any] = [(*names, "")[names.index(axis) + 1] for axis in (lon, lat)]
    if not (first.get(sides[0]) in ("E", "W") and first.get(sides[1]) in ("N", "S")):
        sides = [columns.hemisphere_column(names, lon, True), columns.hemisphere_column(names, lat, False)]
    sides = [side if isinstance(first.get(side), str | None) else None for side in sides]
    letters = [(it[1] or it[2]).upper() if (it := _HEMISPHERE_IN_NAME.search(axis)) else "" for axis in (lon, lat)]
    return tuple(map(Axis, (lon, lat), sides, letters, map(columns.units, (lon, lat))))
