"""Which columns hold the time, the type and the place: those that the user named, or the usual ones.

Each is chosen once for a file, a frame or a pipe, from the first rows that show one, and serves every row.
"""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain
from operator import itemgetter
from typing import Any

from cepdb.files import attributes, columns, kinds, points, positions, timecolumns
from cepdb.files.attributes import cells_of
from cepdb.files.columns import GEOMETRY_NAMES, Names
from cepdb.files.source import Origin, module

ROWS_THAT_DECIDE = 100
_MAX_KINDS_OF_ROW = 1000


class Layout:
    """The columns of one origin. What it raises is a ValueError."""

    def __init__(self, origin: Origin) -> None:
        self.times: list[Names] = []  # A record's own, then its wrapper's. Each is a column, or a date and a clock.
        self.in_utc = False
        self.type: str | None = None
        self.position: tuple[positions.Axis, ...] = ()
        self.geometry: str | None = None
        self.takes_shapes = not origin.options.lon_column  # Whether a record's own shape is its place.
        self._origin, self._options = origin, (options := origin.options)
        self._respelled: dict[Names, dict[str, str]] = {}
        self._names: Names = ()
        self._is_placed = False  # Whether any row has had a place.
        self.blank: set[str] = set()  # Until then, the columns whose first value may be one.
        self._unseen = {name: "--column-type" for name, _ in options.column_types}  # Each with its option.
        self._unseen[options.geometry_column or ""] = "--geometry-column"
        self._given_axes: Names = ()
        if options.lon_column or options.lat_column:
            self._given_axes = options.lon_column or "lon", options.lat_column or "lat"
            self._unseen.update(zip(self._given_axes, ("--lon-column", "--lat-column"), strict=True))

    @property
    def time(self) -> Names:
        return next(iter(self.times), ())

    def choose(self, names: Iterable[str], rows: Sequence[dict[str, Any]], has_shapes: bool) -> None:
        """Choose what is not yet chosen, if these rows show it. Rows with shapes need no choice between positions."""
        flat = list(map(columns.flattened, rows))
        filled, outer = dict.fromkeys(chain(*flat)), set[str]().union(*rows)
        objects, nested = outer - filled.keys(), filled.keys() - outer
        values = {name: cells_of(flat, name) for name in chain(dict.fromkeys(names), filled)}
        values = {name: cells for name, cells in values.items() if name not in objects and list not in map(type, cells)}
        first = {name: next((cell for cell in cells if cell is not None), None) for name, cells in values.items()}
        own = {name: cell for name, cell in first.items() if name.partition(".")[0] not in self._origin.inherited}
        self._unseen = {it: option for it, option in self._unseen.items() if it and not columns.named(first, it)}
        self.times = self.times or self._times(values, nested)
        self.in_utc = any(map(timecolumns.says_utc, self.time[-1:]))
        self.type = self.type or self._type(first if self._options.type_column else own) or self._type(first)
        self._choose_place(first, own, has_shapes and self.takes_shapes)
        if not self._is_placed:
            self._await_place(first, has_shapes)
        kinds.note_counts(self._origin, flat, {*self._names}.union(*self.times))
        self._names = self._names or tuple(values)

    def _times(self, values: dict[str, list[Any]], nested: set[str]) -> list[Names]:
        if not (given := self._options.time_column):
            return [] if self._options.time_on_arrival else timecolumns.choose(self._origin, values, nested)
        found: list[Any] = [tuple(columns.named(values, it) for it in names) for names in (given.split(","), [given])]
        return list(filter(all, found))[:1]

    def _type(self, names: Iterable[str]) -> str | None:
        options = self._options
        return None if options.type else columns.chosen(list(names), columns.TYPE_NAMES, options.type_column, "type")

    def _choose_place(self, first: dict[str, Any], own: dict[str, Any], has_shapes: bool) -> None:
        """A shape beats a geometry column, and that a position. An option switches off whatever would beat it."""
        origin, options = self._origin, self._options
        if options.geometry_column and not options.lon_column:
            self.geometry = self.geometry or columns.named(first, options.geometry_column)
            self.takes_shapes = not self.geometry
        elif not options.lon_column:  # A depot's place, in the wrapper, is not that of its vans.
            first = own if self.position or self.geometry or positions.place_in(own) else first
            self.geometry = self.geometry or (None if has_shapes else _geometry(origin, first))
        if self._given_axes:
            pair = [columns.named(first, name) for name in self._given_axes]
            self.position = self.position or positions.axes(first, pair)
        elif not ((has_shapes or self.geometry) and positions.candidates(tuple(first))[1:]):
            self.position = self.position or positions.usual(origin, first)

    def _await_place(self, first: dict[str, Any], has_shapes: bool) -> None:
        """A tracker starts without a fix. Only a row with coordinates shows which columns are their hemispheres."""
        pair = [axis.column for axis in self.position]
        self.blank.update(name for name in first if first[name] is None)
        self._is_placed = has_shapes or any(first.get(name) is not None for name in (*pair, self.geometry or ""))
        if self._is_placed:
            self.position, self.blank = positions.axes(first, pair), set()

    def fields(self, names: Names, attrs: dict[str, Any], shape: Any) -> dict[str, Any]:
        """A record's values, nested ones included, under the names that were chosen."""
        fields = columns.flattened(attrs)
        names = names if fields is attrs else tuple(fields)
        if (respelled := self._respelled.get(names)) is None:
            self.choose(names, [attrs], shape is not None)
            respelled = self._spellings(names, fields, shape is not None)
            if len(self._respelled) >= _MAX_KINDS_OF_ROW:
                self._respelled, self.blank = {}, set()
            if self.times or self._options.time_on_arrival:  # Or the next record may show a time under these names.
                self._respelled[names] = respelled
        return fields | {name: fields.get(other) for name, other in respelled.items()} if respelled else fields

    def all_fields(self, names: Sequence[Names], rows: Sequence[Any], shapes: Sequence[Any]) -> Sequence[Any]:
        """The same for many. Flat rows that are all of one known kind are their own fields."""
        is_known = self._respelled.get(names[0]) == {} and names.count(names[0]) == len(names)
        cells = chain.from_iterable(map(dict.values, rows))
        are_own = is_known and (self._origin.is_flat or dict not in map(type, cells))
        fields = rows if are_own else list(map(self.fields, names, rows, shapes))
        if (blank := {name for name in self.blank if not any(cells_of(fields, name))}) != self.blank:
            self.choose(chain(*names), rows, any(shapes))
            self.blank &= blank
        return fields

    def time_value(self, fields: dict[str, Any]) -> Any:
        """A record's own time, or else its wrapper's or its arrival. It is one cell, or a date and a clock."""
        for time in self.times:
            if None not in map(fields.get, time):
                is_duration = not self._origin.durations.isdisjoint(time[1:])
                return (fields[time[0]], timedelta(0, fields[time[1]])) if is_duration else itemgetter(*time)(fields)
        return datetime.now(UTC).isoformat() if self._options.time_on_arrival else None

    def all_time_values(self, rows: Sequence[dict[str, Any]]) -> list[Any]:
        if len(self.time) == 1 and None not in (cells := cells_of(rows, self.time[0])):
            return cells
        return list(map(self.time_value, rows))

    def all_ewkb(self, rows: Sequence[dict[str, Any]]) -> Sequence[bytes | None] | None:
        """`ewkb` for many rows that have no shape of their own. None unless that takes only plain coordinates."""
        if self.geometry or not all(axis.is_plain for axis in self.position):
            return None
        axes = [cells_of(rows, axis.column) for axis in self.position]
        return points.points_ewkb(axes[0], axes[1], self._options.plane) if axes else [None] * len(rows)

    def ewkb(self, fields: dict[str, Any], shape: Any) -> bytes | None:
        """A row's geometry: the first that it has of its own `shape`, the geometry column and the position."""
        if shape is None or not self.takes_shapes:
            shape = fields.get(self.geometry)  # type: ignore[arg-type]
        if shape is None:
            return positions.point(self.position, fields, self._options.plane)
        return module("geometry").ewkb(self._origin, shape)  # type: ignore[no-any-return]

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
        for name, option in self._unseen.items():
            if not columns.named(self._options.found, name):
                raise self._origin.error(None, columns.no_such_column(self._names, name, option))

    def _spellings(self, names: Names, fields: dict[str, Any], has_shape: bool) -> dict[str, str]:
        """How these names spell the chosen ones. A type or a place in other columns is never lost in silence."""
        axes = tuple(axis.column for axis in self.position)
        absent: set[Any] = {*self.time, self.type, self.geometry, *axes} - {None, *names}
        respelled = {name: other for name in absent if (other := columns.named(names, name))}
        lacking = absent - respelled.keys()
        filled = tuple(name for name in names if not isinstance(fields.get(name), list | None))
        if self.type in lacking and (kind := self._type(filled)):
            columns.only("type", [(str(self.type),), (kind,)])
        if lacking.intersection(axes) and not self._given_axes:
            own = [it for it in positions.candidates(filled) if not any(columns.distance(self._origin, it[0], False))]
            columns.only("position", [axes, *own])
        if self.geometry in lacking and not (has_shape or self.position or self._options.geometry_column):
            for other in (it for it in filled if points.is_one(fields[it]) or columns.key(it) in GEOMETRY_NAMES):
                cause = (
                    f"some rows lack {self.geometry!r}, and their geometry in {other!r} is not taken for their place"
                )
                self._origin.note(f"{cause}. Choose with --geometry-column", "other geometry")
        return respelled


def _geometry(origin: Origin, first: dict[str, Any]) -> str | None:
    """The column with a usual name. Where there is no position either, any whose value is surely a geometry."""
    if (usual := columns.usual(first, GEOMETRY_NAMES)) or positions.candidates(tuple(first)):
        return usual
    return next(iter(columns.nearest(origin, "geometry", list(zip(positions.place_in(first))))), None)


def type_in(value: Any, column: str) -> str:
    """The type that a cell gives. Raises ValueError."""
    if isinstance(value, (dict, list, type(None))) or not (text := str(value).strip()):
        raise ValueError(f"the type is missing from {column!r}. To give every event one type, use --type")
    return text if text.isprintable() else attributes.storable(" ".join(text.split()))
