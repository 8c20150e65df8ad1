"""Records as events."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import chain, compress, islice, repeat
from operator import is_not
from pathlib import Path
from typing import Any

from cepdb.files import columns, formats, timecolumns
from cepdb.files.attributes import cells_of, storable, to_json
from cepdb.files.layout import ROWS_THAT_DECIDE, Layout, type_in
from cepdb.files.options import ReadOptions
from cepdb.files.source import Origin, Record, Source, batches, by_part, counted
from cepdb.files.times import TimeReader

Event = tuple[str, datetime, bytes | None, bytes]  # Its type, time, geometry as EWKB and attributes as JSON.


class Once(Event):
    """An event that its source has named, and that is stored once however often it is read."""

    @property
    def key(self) -> str:
        parts = self[1].isoformat(), *map(json.loads(self[3]).get, ("eventID", "digitalLink", "role", "reading"))
        return f"epcis:{hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]}"


class Tally:
    """The rows that have one fault."""

    def __init__(self, origin: Origin) -> None:
        self._origin, self.count, self.first = origin, 0, ""

    def add(self, line: int, cause: str, rows: int = 1) -> None:
        self.count += rows
        self.first = self.first or f"{self._origin.unit} {line}" + (cause and f": {cause}")

    def report(self, fault: str, advice: str = "") -> None:
        if self.count:
            rows = "1 row has" if self.count == 1 else f"{self.count:,} rows have"
            self._origin.note(f"{rows} {fault}, first at {self.first}{advice}")

    def report_impossible(self, located: int) -> None:
        advice = ". Are the two swapped, or in metres (--plane)?" if self.count > located else ""
        self.report("impossible coordinates and no geometry", advice)


class Events:
    """Streams the events of an origin. Afterwards `count` says how many, and `notes` what the user should know.

    `records` gives them afresh each time, so that looking ahead holds nothing in memory.
    """

    def __init__(self, origin: Origin, records: Callable[[], Iterable[Record]], default_type: str | None) -> None:
        self.count = self.line = self._located = self._shaped = 0  # The line is that of a pipe's latest event.
        self.notes, origin.holds_events = origin.notes, True
        origin.is_key_column, origin.layer = self._may_be_time, origin.options.layer
        self.origin, self._options, self._layout = origin, origin.options, Layout(origin)
        self._records, self._times = records, TimeReader(origin.options, origin.note, self._time_values)
        self._fixed_type = storable(origin.options.type or default_type or origin.stem)
        reason = "the one that the rules use" if default_type else "after the file"
        advice = "" if origin.options.type else f" ({reason}; change it with --type)"
        self._said_type = f"type {self._fixed_type}{advice}"
        self._impossible, self._untimed, self._untyped = Tally(origin), Tally(origin), Tally(origin)

    def __iter__(self) -> Iterator[Event]:
        return chain.from_iterable(events for _, events in self._pieces())

    def _may_be_time(self, name: str) -> bool:
        if given := self._options.time_column:
            return any(columns.named([name], part) for part in (given, *given.split(",")))
        return timecolumns.may_hold_time(name)

    def _batches(self) -> Iterator[list[Record]]:
        records = iter(self._records())
        if first := list(islice(records, ROWS_THAT_DECIDE)):
            _, names, rows, shapes = by_part(first)
            with self.origin.refusing(None):
                self._layout.choose(chain(*names), rows, any(shape is not None for shape in shapes))
        return batches(chain(first, records))

    def _pieces(self) -> Iterator[tuple[Sequence[int], Iterable[Event]]]:
        """Some events at a time, after their lines."""
        origin = self.origin
        for batch in self._batches():
            yield from origin.sifted(self._events, batch)
        if self.count:
            self._layout.check_options()
            self.notes.insert(0, f"{origin.name}: {counted(self.count, 'event')}; {self._summary()}")
        elif self._untimed.count:
            raise origin.error(None, f"nothing in it has a time. See {self._untimed.first}")
        else:
            origin.note("no events")
        self._impossible.report_impossible(self._located)
        self._untimed.report("no time and no event")
        if self._untyped.count < self.count:
            self._untyped.report("no type", ". To give every event one type, use --type")

    def _events(self, records: list[Record]) -> tuple[Sequence[int], Iterable[Event]]:
        """A column at a time. Raises ValueError if any record is bad."""
        layout, (lines, names, rows, shapes) = self._layout, by_part(records)
        fields = layout.all_fields(names, rows, shapes)
        values, self._times.in_utc = layout.all_time_values(fields), layout.in_utc
        if not (times := self._times.read_all(values)) and None in values:
            first, are_timed = values.index(None), [value is not None for value in values]
            cause = layout.no_time(tuple(dict.fromkeys([*names[first], *fields[first]])))
            if not self.origin.tolerates_gaps:
                raise ValueError(cause)
            timed = list(compress(records, are_timed))
            piece = self._events(timed) if timed else ((), ())
            self._untimed.add(lines[first], cause, len(records) - len(timed))
            return piece
        times = times or list(map(self._times.read, values))
        dumped, kinds = to_json(rows), self._types(lines, names, fields)
        shaped = sum(map(is_not, shapes, repeat(None)))
        geoms = (not shaped and layout.all_ewkb(fields)) or list(map(self._geom, lines, fields, shapes))
        self.count, self._shaped = self.count + len(lines), self._shaped + shaped
        self._located += len(list(filter(None, geoms)))
        events: Iterable[Event] = zip(kinds, times, geoms, dumped, strict=True)
        if self.origin.is_epcis:
            events = (Once(event) if row.get("eventID") else event for event, row in zip(events, rows, strict=True))
        return lines, events

    def _types(self, lines: Sequence[int], names: Sequence[tuple[str, ...]], fields: Sequence[Any]) -> list[str]:
        """An empty cell is a mistake. JSON's null is as if the object had no such member."""
        instead = f"it gets the type {self._fixed_type}"
        if (column := self._layout.type) is None:
            self._untyped.add(lines[0], instead, len(lines))
            return [self._fixed_type] * len(lines)
        cells = cells_of(fields, column)
        are_empty = (column in listed and column not in row for listed, row in zip(names, fields, strict=True))
        if None not in cells or self._options.type_column or (not self.origin.tolerates_gaps and any(are_empty)):
            return list(map(type_in, cells, repeat(column)))
        kinds = [self._fixed_type if cell is None else type_in(cell, column) for cell in cells]
        self._untyped.add(lines[cells.index(None)], instead, cells.count(None))
        return kinds

    def _geom(self, line: int, fields: dict[str, Any], shape: Any) -> bytes | None:
        try:
            return self._layout.ewkb(fields, shape)
        except ValueError as error:
            self._impossible.add(line, str(error))
            return None

    def _time_values(self) -> Iterator[Any]:
        for _, names, attrs, shape in self._records():
            with suppress(ValueError):  # The first reading reports it, with its line.
                yield self._layout.time_value(self._layout.fields(names, attrs, shape))

    def _summary(self) -> str:
        layout = self._layout
        kind = f"type from {layout.type!r}" if self.count > self._untyped.count else self._said_type
        times = list(map(columns.listed, layout.times)) or ["each line's arrival"]
        places = [f"{self._shaped:,} with a geometry"] if self._shaped and layout.takes_shapes else []
        if layout.geometry:
            places.append(f"geometry from {layout.geometry!r}")
        if layout.position:
            places.append(f"position from {layout.position[0]}, {layout.position[1]}")
        place = ", or else ".join(places) or "no positions (see --lon-column, --lat-column)"
        return f"{kind}; time from {', or else '.join(times)}; {place}"


class EventFile(Events):
    def __init__(self, path: Path, options: ReadOptions, default_type: str | None = None) -> None:
        self.source = Source(path, options)
        if options.time_on_arrival:
            raise self.source.error(None, "--time-on-arrival is only for a pipe")
        super().__init__(self.source, partial(formats.records, self.source), default_type)
