"""Records as events."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from cepdb.files import attributes, columns, formats
from cepdb.files.layout import Layout, Layouts, type_in
from cepdb.files.options import ReadOptions
from cepdb.files.source import Origin, Record, Source
from cepdb.files.times import TimeReader

# Its type, its time, its geometry as EWKB and its attributes as JSON.
Event = tuple[str, datetime, bytes | None, bytes]


def is_time_column(options: ReadOptions, name: str) -> bool:
    if given := options.time_column:
        return any(columns.named([name], part) for part in (given, *given.split(",")))
    return columns.may_hold_time(name)


class Tally:
    """The rows that have one fault."""

    def __init__(self, origin: Origin) -> None:
        self.count = 0
        self.first = self._where = ""
        self._origin = origin

    def add(self, line: int, cause: str) -> None:
        self.count += 1
        if not self.first:
            self._where = f"{self._origin.unit} {line}"
            self.first = f"{self._where}: {cause}"

    def report(self, fault: str, advice: str = "", with_cause: bool = True) -> None:
        if self.count:
            rows = "1 row has" if self.count == 1 else f"{self.count:,} rows have"
            self._origin.note(f"{rows} {fault}, first at {self.first if with_cause else self._where}{advice}")

    def report_impossible(self, located: int) -> None:
        advice = ". Are the two swapped, or in metres (--plane)?" if self.count > located else ""
        self.report("impossible coordinates and no geometry", advice)


class Events:
    """Streams the events of an origin. Afterwards `count` says how many, and `notes` what the user should know.

    `records` gives them afresh each time, so that looking ahead holds nothing in memory. A pipe cannot look ahead.
    """

    def __init__(self, origin: Origin, records: Callable[[], Iterable[Record]], default_type: str | None) -> None:
        self.count = 0
        self.line = 0
        """That of the latest event."""
        self.notes = origin.notes
        self._origin, self._options = origin, origin.options
        self._records, self._default_type = records, default_type
        self._layouts = Layouts(origin)

    def __iter__(self) -> Iterator[Event]:
        origin, options = self._origin, self._options
        times = TimeReader(options, origin.note, tuple if origin.is_live else self._time_values)
        fixed_type = attributes.storable(options.type or self._default_type or origin.stem)
        impossible, untimed, untyped = Tally(origin), Tally(origin), Tally(origin)
        located, given_type = 0, f"it gets the type {fixed_type}"
        known = None
        for line, names, attrs, shape in self._records():
            try:
                fields = attrs
                if names is not known or not origin.is_flat:
                    known = None
                    names, fields, layout = self._layouts.of(names, attrs)
                    known, times.in_utc = names if layout.time else None, layout.in_utc
                if (when := layout.time_value(fields)) is None:
                    if not origin.tolerates_gaps:
                        raise ValueError(self._layouts.no_time(names, layout))
                    untimed.add(line, self._layouts.no_time(names, layout))
                    continue
                occurred_at = times.read(when)
                if layout.type and (fields.get(layout.type) is not None or self._must_have_type(layout, fields)):
                    kind = type_in(fields.get(layout.type), layout.type)
                else:
                    kind = fixed_type
                    untyped.add(line, given_type)
                json = attributes.to_json(attrs)
            except ValueError as error:
                origin.reject(origin.error(line, str(error)))
                continue
            try:
                geom = layout.ewkb(fields, shape, options)
            except ValueError as error:
                geom = None
                impossible.add(line, str(error))
                if origin.is_live:
                    origin.note(f"line {line} has impossible coordinates and no geometry: {error}", "impossible")
            self.count, self.line = self.count + 1, line
            located += geom is not None
            yield kind, occurred_at, geom, json
        if untimed.count and not self.count:
            raise origin.error(None, f"nothing in it has a time. See {untimed.first}")
        self._summarise(fixed_type, located, typed=self.count > untyped.count)
        impossible.report_impossible(located)
        untimed.report("no time and no event", with_cause=False)
        if untyped.count < self.count:
            untyped.report("no type", ". To give every event one type, use --type")

    def _must_have_type(self, layout: Layout, fields: dict[str, Any]) -> bool:
        """An empty cell is a mistake. JSON's null is as if the object had no such member."""
        return bool(self._options.type_column) or not (layout.type in fields or self._origin.tolerates_gaps)

    def _time_values(self) -> Iterator[Any]:
        for _, names, attrs, _ in self._records():
            with suppress(ValueError):  # The first reading reports it, with its line.
                _, fields, layout = self._layouts.of(names, attrs)
                yield layout.time_value(fields)

    def _summarise(self, fixed_type: str, located: int, typed: bool) -> None:
        if (layout := self._layouts.first) is None:
            self._origin.note("no events")
            return
        self._layouts.check_options()
        if typed:
            kind = f"type from {layout.type!r}" if layout.type else "types from their own columns"
        elif self._options.type:
            kind = f"type {fixed_type}"
        else:
            reason = "the one that the rules use" if self._default_type else "after the file"
            kind = f"type {fixed_type} ({reason}; change it with --type)"
        if layout.position:
            position = f"position from {layout.position[0]}, {layout.position[1]}"
        else:
            position = f"{located:,} with a geometry" if located else "no positions (see --lon-column, --lat-column)"
        events = f"{self.count:,} event" + "s" * (self.count != 1)
        time = f"time from {columns.listed(layout.time)}"
        self.notes.insert(0, f"{self._origin.name}: {events}; {kind}; {time}; {position}")


class EventFile(Events):
    def __init__(self, path: Path, options: ReadOptions, default_type: str | None = None) -> None:
        self.source = Source(path, options)
        records = partial(formats.event_records, self.source, partial(is_time_column, options))
        super().__init__(self.source, records, default_type)
