"""Events that are given one by one."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import fields
from datetime import UTC, datetime
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import shapely

from cepdb.engine.model.columns import coded
from cepdb.engine.model.values import to_micros
from cepdb.errors import CepdbError
from cepdb.files import geometry
from cepdb.files.source import Origin
from cepdb.offline.feed import ColumnFeed, Geoms, geoms_of, plain_shapes, spelled
from cepdb.space import Space
from cepdb.space.arrays import Indices
from cepdb.store.public.records import Event
from cepdb.store.public.values import plain

Given = Event | Mapping[str, Any] | Sequence[Any]

_ABSENT = object()


class ListFeed(ColumnFeed):
    def __init__(self, events: Iterable[Given], origin: Origin, space: Space) -> None:
        self._origin, self._space = origin, space
        with origin.refusing(None, "give a data frame or a list of events: ", (TypeError,)):
            given = iter(events)
        self._given = list(given)  # What a generator of the caller's raises is the caller's to see.
        with origin.refusing(None, "each is an Event, or its fields (type, occurred_at, attrs, geom): ", (TypeError,)):
            rows = [event if type(event) is tuple and len(event) == 4 else _event(event) for event in self._given]
        types, times, self._attrs, self._shapes = (
            [row[index] if type(row) is tuple else getattr(row, field.name) for row in rows]
            for index, field in enumerate(fields(Event))
        )
        self.types = coded(types)
        self.times = np.fromiter(map(micros, times), np.int64, len(times))

    def attribute(self, name: str, rows: Indices) -> list[Any]:
        values = []
        for attrs in map(self._attrs.__getitem__, rows.tolist()):
            if (value := attrs.get(name, _ABSENT)) is _ABSENT:
                value = attrs.get(spelled(name, attrs) or name)
            values.append(value)
        return as_stored(values)  # type: ignore[no-any-return]

    def names(self, rows: Indices) -> Collection[str]:
        return set(chain.from_iterable(map(self._attrs.__getitem__, rows.tolist())))

    def geoms(self, rows: Indices) -> Geoms:
        values = np.fromiter(map(self._shapes.__getitem__, rows.tolist()), object, len(rows))
        shapes = plain_shapes(values)
        for index in np.flatnonzero(shapely.is_missing(shapes) & ~shapely.is_missing(values)).tolist():
            try:
                shapes[index] = geometry.parse(self._origin, values[index])
            except ValueError:  # As in a database, a shape that cannot be used leaves the event without one.
                if not isinstance(values[index], str | shapely.Geometry):
                    raise CepdbError(f"a geometry is a Shapely shape or WKT, not {values[index]!r}") from None
        return geoms_of(shapes, self._space)

    def events(self, ids: list[int]) -> dict[int, Event]:
        return {event_id: _event(self._given[event_id - 1]) for event_id in ids}


def _event(given: Given) -> Event:
    return given if isinstance(given, Event) else Event(**given) if isinstance(given, Mapping) else Event(*given)


def micros(at: Any) -> int:
    if isinstance(at, np.datetime64):
        at = at.astype("datetime64[us]").item()
    if not isinstance(at, datetime) or at != at:  # pandas's NaT is a datetime.
        raise CepdbError(f"a time must be a datetime, not {at!r}")
    return to_micros(at if at.tzinfo else at.replace(tzinfo=UTC))


def as_stored(value: Any) -> Any:
    """A value as a database would give it back."""
    try:
        return msgspec.json.decode(_ENCODER.encode(value))
    except (TypeError, ValueError, RecursionError) as error:
        raise CepdbError(f"the attributes cannot be written as JSON: {error}") from None


def _unusual(value: object) -> object:
    if (converted := plain(value)) is value:
        raise TypeError(f"a value of type {type(value).__name__} has no form in JSON")
    return converted


_ENCODER = msgspec.json.Encoder(decimal_format="number", enc_hook=_unusual)
