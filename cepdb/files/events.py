"""Records as events."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from cepdb.files import attributes, columns, formats
from cepdb.files.delimited import BATCH_ROWS
from cepdb.files.layout import Layout, Layouts, all_types_in, type_in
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

    def add(self, line: int, cause: str, rows: int = 1) -> None:
        self.count += rows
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
        self.origin, self._options = origin, origin.options
        self._records, self._default_type = records, default_type
        self._layouts = Layouts(origin)

    def __iter__(self) -> Iterator[Event]:
        return chain.from_iterable(self._pieces())

    def _pieces(self) -> Iterator[Iterable[Event]]:
        origin, options = self.origin, self._options
        self._times = TimeReader(options, origin.note, tuple if origin.is_live else self._time_values)
        self._fixed_type = attributes.storable(options.type or self._default_type or origin.stem)
        self._type_given = f"it gets the type {self._fixed_type}"
        self._impossible, self._untimed, self._untyped = Tally(origin), Tally(origin), Tally(origin)
        self._located = 0
        records = iter(self._records())
        yield self._each(islice(records, 1))  # Only then is it known what kind of file it is.
        if origin.is_flat and not origin.is_live:
            while batch := list(islice(records, BATCH_ROWS)):
                yield self._all(batch) or self._each(batch)
        else:
            yield self._each(records)
        if self._untimed.count and not self.count:
            raise origin.error(None, f"nothing in it has a time. See {self._untimed.first}")
        self._summarise(typed=self.count > self._untyped.count)
        self._impossible.report_impossible(self._located)
        self._untimed.report("no time and no event", with_cause=False)
        if self._untyped.count < self.count:
            self._untyped.report("no type", ". To give every event one type, use --type")

    def _each(self, records: Iterable[Record]) -> Iterator[Event]:
        origin, options, times = self.origin, self._options, self._times
        known = None
        for line, names, attrs, shape in records:
            try:
                fields = attrs
                if names is not known or not origin.is_flat:
                    known = None
                    names, fields, layout = self._layouts.of(names, attrs)
                    known, times.in_utc = names if layout.time else None, layout.in_utc
                if (when := layout.time_value(fields)) is None:
                    if not origin.tolerates_gaps:
                        raise ValueError(self._layouts.no_time(names, layout))
                    self._untimed.add(line, self._layouts.no_time(names, layout))
                    continue
                occurred_at = times.read(when)
                if layout.type and (fields.get(layout.type) is not None or self._must_have_type(layout, fields)):
                    kind = type_in(fields.get(layout.type), layout.type)
                else:
                    kind = self._fixed_type
                    self._untyped.add(line, self._type_given)
                json = attributes.to_json(attrs)
            except ValueError as error:
                origin.reject(origin.error(line, str(error)))
                continue
            try:
                geom = layout.ewkb(fields, shape, options)
            except ValueError as error:
                geom = None
                self._impossible.add(line, str(error))
                if origin.is_live:
                    origin.note(f"line {line} has impossible coordinates and no geometry: {error}", "impossible")
            self.count, self.line = self.count + 1, line
            self._located += geom is not None
            yield kind, occurred_at, geom, json

    def _all(self, records: list[Record]) -> Iterable[Event] | None:
        """The same for rows of a table, a column at a time. None if any is odd: `_each` then deals with them."""
        lines, names, rows, shapes = zip(*records, strict=True)
        layout = self._layouts.known(names[0])
        if layout is None or any(shapes) or names.count(names[0]) < len(names):
            return None
        self._times.in_utc = layout.in_utc
        if not (
            (geoms := layout.all_ewkb(rows, self._options))
            and (kinds := all_types_in(rows, layout.type) if layout.type else [self._fixed_type] * len(rows))
            and (times := self._times.read_all(layout.all_time_values(rows)))
            and (json := attributes.all_to_json(rows))
        ):
            return None
        if not layout.type:
            self._untyped.add(lines[0], self._type_given, len(rows))
        self.count, self.line = self.count + len(rows), lines[-1]
        self._located += len(rows) if layout.position else 0
        return zip(kinds, times, geoms, json, strict=True)

    def _must_have_type(self, layout: Layout, fields: dict[str, Any]) -> bool:
        """An empty cell is a mistake. JSON's null is as if the object had no such member."""
        return bool(self._options.type_column) or not (layout.type in fields or self.origin.tolerates_gaps)

    def _time_values(self) -> Iterator[Any]:
        for _, names, attrs, _ in self._records():
            with suppress(ValueError):  # The first reading reports it, with its line.
                _, fields, layout = self._layouts.of(names, attrs)
                yield layout.time_value(fields)

    def _summarise(self, typed: bool) -> None:
        fixed_type, located = self._fixed_type, self._located
        if (layout := self._layouts.first) is None:
            self.origin.note("no events")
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
        self.notes.insert(0, f"{self.origin.name}: {events}; {kind}; {time}; {position}")


class EventFile(Events):
    def __init__(self, path: Path, options: ReadOptions, default_type: str | None = None) -> None:
        self.source = Source(path, options)
        records = partial(formats.event_records, self.source, partial(is_time_column, options))
        super().__init__(self.source, records, default_type)
