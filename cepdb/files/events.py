"""A file's records as events."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cepdb.files import attributes, columns, formats, geometry
from cepdb.files.options import ReadOptions
from cepdb.files.source import Record, Source
from cepdb.files.times import TimeReader

# Its type, its time, its geometry as EWKB and its attributes as JSON.
Event = tuple[str, datetime, bytes | None, bytes]

_MAX_LAYOUTS = 1000


@dataclass(frozen=True, slots=True)
class _Layout:
    """The columns with a meaning, among those of one record."""

    time: tuple[str, ...]
    in_utc: bool
    type: str | None
    position: tuple[str, str] | None
    geometry: str | None

    def time_value(self, attrs: dict[str, Any]) -> Any:
        if len(self.time) == 1:
            return attrs.get(self.time[0])
        day, clock = (attrs.get(column) for column in self.time)
        return None if day is None or clock is None else f"{day} {clock}"


class EventFile:
    """Streams a file's events. Afterwards `count` says how many, and `notes` what the user should know."""

    def __init__(self, path: Path, options: ReadOptions, default_type: str | None = None) -> None:
        self.source = Source(path, options)
        self.count = 0
        self.notes = self.source.notes
        self._options = options
        self._default_type = default_type
        self._layouts: dict[tuple[str, ...], _Layout] = {}
        self._first: tuple[tuple[str, ...], _Layout] | None = None
        self._has_position_columns = False

    def __iter__(self) -> Iterator[Event]:
        options, plane = self._options, self._options.plane
        times = TimeReader(options.timezone, options.day_first, options.time_unit, self._time_values)
        fixed_type = attributes.storable(options.type or self._default_type or self.source.stem)
        count = located = impossible = 0
        first_impossible = ""
        known = None
        for line, names, attrs, shape in self._records():
            if names is not known:
                known, layout = names, self._layout(line, names, attrs)
                times.zone = UTC if layout.in_utc else options.timezone
            try:
                when = layout.time_value(attrs)
                if when is None:
                    raise ValueError(f"the time is missing from {columns.listed(layout.time)}")
                occurred_at = times.read(when)
                kind = _type(attrs, layout.type) if layout.type else fixed_type
                if shape is None and layout.geometry:
                    shape = attrs.get(layout.geometry)
                json = attributes.to_json(attrs)
            except ValueError as error:
                raise self.source.error(line, str(error)) from None
            geom = None
            try:
                if layout.position and (shape is None or options.lon_column):
                    lon, lat = attrs.get(layout.position[0]), attrs.get(layout.position[1])
                    if lon is not None or lat is not None:
                        geom = geometry.point_ewkb(lon, lat, plane)
                elif shape is not None:
                    geom = geometry.ewkb(shape, plane)
            except ValueError as error:
                impossible += 1
                first_impossible = first_impossible or f"{self.source.unit} {line}: {error}"
            count += 1
            located += geom is not None
            yield kind, occurred_at, geom, json
        self.count = count
        self._conclude(fixed_type, located, impossible, first_impossible)

    def _records(self) -> Iterator[Record]:
        return formats.records(self.source, self._is_time_column, self._options.layer)

    def _is_time_column(self, name: str) -> bool:
        if given := self._options.time_column:
            return any(columns.named([name], part) for part in (given, *given.split(",")))
        return columns.may_hold_time(name)

    def _time_values(self) -> Iterator[Any]:
        """A second reading of the file, so that looking ahead for the day order holds nothing in memory."""
        for line, names, attrs, _ in self._records():
            yield self._layout(line, names, attrs).time_value(attrs)

    def _layout(self, line: int, names: tuple[str, ...], attrs: dict[str, Any]) -> _Layout:
        if (layout := self._layouts.get(names)) is None:
            if len(self._layouts) >= _MAX_LAYOUTS:
                self._layouts.clear()
            time = self._time_columns(line, names, attrs)
            layout = self._layouts[names] = _Layout(
                time,
                columns.says_utc(time[-1]),
                self._type_column(line, names),
                self._position_columns(names),
                columns.usual(names, columns.GEOMETRY_NAMES),
            )
            self._first = self._first or (names, layout)
            self._has_position_columns |= layout.position is not None
        return layout

    def _required(self, line: int, names: tuple[str, ...], name: str, option: str) -> str:
        if (column := columns.named(names, name)) is None:
            raise self.source.error(line, columns.no_such_column(names, name, option))
        return column

    def _time_columns(self, line: int, names: tuple[str, ...], attrs: dict[str, Any]) -> tuple[str, ...]:
        if given := self._options.time_column:
            parts = [given] if given in names else given.split(",", 1)
            return tuple(self._required(line, names, part, "--time-column") for part in parts)
        if self._first and set(self._first[1].time) <= set(names):
            return self._first[1].time
        candidates = columns.time_columns(names, attrs)
        if not candidates:
            cause = f"no time column is among {columns.listed(names)}"
            raise self.source.error(line, f"{cause}. Name it with --time-column NAME, or --time-column DATE,TIME")
        if len(candidates) > 1:
            others = columns.listed([",".join(candidate) for candidate in candidates[1:]])
            self.source.note(f"the time could also be {others}. Choose with --time-column")
        return candidates[0]

    def _type_column(self, line: int, names: tuple[str, ...]) -> str | None:
        if self._options.type:
            return None
        if self._options.type_column:
            return self._required(line, names, self._options.type_column, "--type-column")
        column = columns.usual(names, columns.TYPE_NAMES)
        if self._first and (column is None) != (self._first[1].type is None):
            cause = f"only some events have a type in {column or self._first[1].type!r}"
            raise self.source.error(line, f"{cause}. To give every event one type, use --type")
        return column

    def _position_columns(self, names: tuple[str, ...]) -> tuple[str, str] | None:
        given_lon, given_lat = self._options.lon_column, self._options.lat_column
        if given_lon or given_lat:
            lon = columns.named(names, given_lon) if given_lon else columns.lone_axis(names, longitude=True)
            lat = columns.named(names, given_lat) if given_lat else columns.lone_axis(names, longitude=False)
            return (lon, lat) if lon and lat else None
        candidates = columns.position_columns(names)
        if len(candidates) > 1:
            others = "; ".join(columns.listed(pair) for pair in candidates[1:])
            self.source.note(f"the position could also be {others}. Choose with --lon-column and --lat-column")
        return candidates[0] if candidates else None

    def _conclude(self, fixed_type: str, located: int, impossible: int, first_impossible: str) -> None:
        if self._first is None:
            self.source.note("no events")
            return
        names, layout = self._first
        options = self._options
        # Only now is it sure: in JSON, the first objects may just lack a position.
        if (options.lon_column or options.lat_column) and not self._has_position_columns:
            for option, name in (("--lon-column", options.lon_column), ("--lat-column", options.lat_column)):
                if name and not columns.named(names, name):
                    raise self.source.error(None, columns.no_such_column(names, name, option))
            raise self.source.error(None, "give both --lon-column and --lat-column")
        if layout.type:
            kind = f"type from {layout.type!r}"
        elif options.type:
            kind = f"type {fixed_type}"
        else:
            reason = "the one that the rules use" if self._default_type else "after the file"
            kind = f"type {fixed_type} ({reason}; change it with --type)"
        if layout.position:
            position = f"position from {columns.listed(layout.position)}"
        else:
            position = f"{located:,} with a geometry" if located else "no positions (see --lon-column, --lat-column)"
        events = f"{self.count:,} event" + "s" * (self.count != 1)
        self.notes.insert(
            0, f"{self.source.path}: {events}; {kind}; time from {columns.listed(layout.time)}; {position}"
        )
        if impossible:
            rows = "1 row has" if impossible == 1 else f"{impossible:,} rows have"
            advice = ". Are the two swapped, or in metres (--plane)?" * (impossible > located)
            self.source.note(f"{rows} impossible coordinates and no geometry, first at {first_impossible}{advice}")


def _type(attrs: dict[str, Any], column: str) -> str:
    value = attrs.get(column)
    if isinstance(value, dict | list | None) or not (text := str(value).strip()):
        raise ValueError(f"the type is missing from {column!r}. To give every event one type, use --type")
    return text if text.isprintable() else attributes.storable(" ".join(text.split()))
