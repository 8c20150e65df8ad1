"""Records as events."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from cepdb.errors import CepdbError
from cepdb.files import columns, formats
from cepdb.files.attributes import cells_of, storable, to_json
from cepdb.files.layout import ROWS_THAT_DECIDE, Layout, type_in
from cepdb.files.options import ReadOptions
from cepdb.files.source import BATCH_ROWS, Origin, Record, Source, counted
from cepdb.files.times import TimeReader

Event = tuple[str, datetime, bytes | None, bytes]  # Its type, time, geometry as EWKB and attributes as JSON.


class Once(Event):
    """An event that its source has named, and that is stored once however often it is read."""

    @property
    def key(self) -> str:
        parts = self[1].isoformat(), *map(json.loads(self[3]).get, ("eventID", "digitalLink", "role", "reading"))
        return f"epcis:{hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]}"


def is_time_column(options: ReadOptions, name: str) -> bool:
    if given := options.time_column:
        return any(columns.named([name], part) for part in (given, *given.split(",")))
    return columns.may_hold_time(name)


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

    `records` gives them afresh each time, so that looking ahead holds nothing in memory. A pipe cannot look ahead.
    """

    def __init__(self, origin: Origin, records: Callable[[], Iterable[Record]], default_type: str | None) -> None:
        self.count = self.line = self._located = self._shaped = 0  # The line is that of the latest event.
        self.notes, origin.holds_events = origin.notes, True
        self.origin, self._options, self._layout = origin, origin.options, Layout(origin)
        self._records, self._default_type = records, default_type
        self._times = TimeReader(origin.options, origin.note, tuple if origin.is_live else self._time_values)
        self._fixed_type = storable(origin.options.type or default_type or origin.stem)
        self._type_given = f"it gets the type {self._fixed_type}"
        self._impossible, self._untimed, self._untyped = Tally(origin), Tally(origin), Tally(origin)

    def __iter__(self) -> Iterator[Event]:
        return chain.from_iterable(self._pieces())

    def _pieces(self) -> Iterator[Iterable[Event]]:
        origin, records = self.origin, iter(self._records())
        if first := list(islice(records, 0 if origin.is_live else ROWS_THAT_DECIDE)):
            _, names, rows, shapes = zip(*first, strict=True)
            with origin.refusing(None):
                self._layout.choose(chain.from_iterable(names), rows, any(shape is not None for shape in shapes))
        yield self._each(first)
        while not origin.is_live and (batch := list(islice(records, BATCH_ROWS))):
            yield self._all(batch) or self._each(batch)
        yield self._each(records)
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

    def _each(self, records: Iterable[Record]) -> Iterator[Event]:
        origin, layout, times, announced = self.origin, self._layout, self._times, object()
        for line, names, attrs, shape in records:
            try:
                fields = layout.fields(names, attrs, shape is not None)
                times.in_utc = layout.in_utc
                if (when := layout.time_value(fields)) is None and not self._options.time_on_arrival:
                    cause = layout.no_time(names if origin.is_flat else tuple(dict.fromkeys([*names, *fields])))
                    if not origin.tolerates_gaps:
                        raise ValueError(cause)
                    self._untimed.add(line, cause)
                    continue
                occurred_at = datetime.now(UTC) if when is None else times.read(when)
                if layout.type and (fields.get(layout.type) is not None or self._must_have_type(names, fields)):
                    kind = type_in(fields.get(layout.type), layout.type)
                else:
                    kind = self._fixed_type
                    self._untyped.add(line, self._type_given)
                [dumped] = to_json([attrs])
            except ValueError as error:
                origin.reject(origin.error(line, str(error)))
                continue
            try:
                geom = layout.ewkb(fields, shape)
            except CepdbError as error:  # Its coordinate system is refused.
                origin.reject(error)
                continue
            except ValueError as error:
                geom = None
                self._impossible.add(line, str(error))
                if origin.is_live:
                    origin.note(f"line {line} has impossible coordinates and no geometry: {error}", "impossible")
            self.count, self.line = self.count + 1, line
            self._located += geom is not None
            self._shaped += shape is not None
            if origin.is_live and announced != (chosen := (layout.type, layout.geometry, layout.position)):
                announced = chosen
                origin.note(self._summary())
            event = kind, occurred_at, geom, dumped
            yield Once(event) if origin.is_epcis and attrs.get("eventID") else event

    def _all(self, records: list[Record]) -> Iterable[Event] | None:
        """The same for rows that are alike, a column at a time. None if any is odd: `_each` then deals with them."""
        (lines, names, rows, shapes), layout = zip(*records, strict=True), self._layout
        if any(shapes) or self.origin.is_epcis or names.count(names[0]) < len(names) or not layout.fits(names[0]):
            return None
        if not self.origin.is_flat and dict in map(type, chain.from_iterable(map(dict.values, rows))):
            return None
        if not ((geoms := layout.all_ewkb(rows)) and (times := self._times.read_all(layout.all_time_values(rows)))):
            return None
        try:
            typed = lru_cache(None, typed=True)(partial(type_in, column=layout.type or ""))
            kinds = list(map(typed, cells_of(rows, layout.type))) if layout.type else [self._fixed_type] * len(rows)
            dumped = to_json(rows)
        except (ValueError, TypeError):  # A list cannot be a key of the cache.
            return None
        if not layout.type:
            self._untyped.add(lines[0], self._type_given, len(rows))
        self.count, self.line = self.count + len(rows), lines[-1]
        self._located += len(rows) if layout.position else 0
        return zip(kinds, times, geoms, dumped, strict=True)

    def _must_have_type(self, names: tuple[str, ...], fields: dict[str, Any]) -> bool:
        """An empty cell is a mistake. JSON's null is as if the object had no such member."""
        is_empty = self._layout.type in names and self._layout.type not in fields
        return bool(self._options.type_column) or (is_empty and not self.origin.tolerates_gaps)

    def _time_values(self) -> Iterator[Any]:
        for _, names, attrs, shape in self._records():
            with suppress(ValueError):  # The first reading reports it, with its line.
                yield self._layout.time_value(self._layout.fields(names, attrs, shape is not None))

    def _summary(self) -> str:
        layout, options = self._layout, self._options
        kind = f"type from {layout.type!r}" if self.count > self._untyped.count else f"type {self._fixed_type}"
        if self.count == self._untyped.count and not options.type:
            reason = "the one that the rules use" if self._default_type else "after the file"
            kind += f" ({reason}; change it with --type)"
        times = [columns.listed(time) for time in (layout.time, layout.wrapper_time) if time] or ["each line's arrival"]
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
        records = partial(formats.records, self.source, partial(is_time_column, options), options.layer)
        super().__init__(self.source, records, default_type)
