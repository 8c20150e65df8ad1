"""A batch of stored events, as columns. No dict, geometry or token is made for an event until it is fed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import repeat
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cepdb.engine.model.columns import Coded, Column, Rows, listed, taken, value_at
from cepdb.engine.model.tokens import OP, TYPE, Token
from cepdb.engine.model.values import find
from cepdb.space import Geom, Points
from cepdb.space.arrays import Flags, Floats, Indices
from cepdb.space.geom import coordinates_of

Event = tuple[int, int, int, str, dict[str, Any], Geom | None]
"""A stored event: its time, id, batch, type, attributes and geometry."""
Integers = Sequence[int] | NDArray[np.integer[Any]]


class Form(NamedTuple):
    type: str
    attrs: dict[str, Any]


class Correction(NamedTuple):
    """An event that has been amended or withdrawn since it was fed."""

    id: int
    time: int
    before: Form
    after: Form | None
    """None if it is withdrawn, or has another time. It is then fed again at that time, like any new event."""
    keeps_place: bool = False
    """Whether its geometry is as it was."""


class Events:
    """Stored events, in order of time and then id. A reader passes what it has, and converts nothing:

        Events(times, ids, 7, "PING", {"id": [4, 9], "speed": np.array([1.5, np.nan])}, Points(xs, ys))

    - `times` are microseconds since 1970. They and `ids` are arrays or lists.
    - `batches` is one number for all, or one for each event.
    - `types` is one name for all, or a `Column` of them. `Coded` is the quickest.
    - `attrs` is a dict with a `Column` for each attribute that rules read, under the very name that they read it by
      (`Engine.reads`). One that it lacks is NULL in every event, and one that no rule reads costs nothing. Or else
      it is a list of whole objects, in which names are looked up in any letter case.
    - `geoms` is `Points`, a list of any geometries with None among them, or None if no event has one.
    - `ops` is what a watch saw done to the rows: one word or None for all, or a `Column`.

    A reader whose events are out of order ends with `.in_order()`. Nothing that is passed may change afterwards.
    """

    __slots__ = ("attrs", "batches", "geoms", "ids", "ops", "times", "types")

    def __init__(
        self,
        times: Integers = (),
        ids: Integers = (),
        batches: int | Integers = 0,
        types: str | Column = (),
        attrs: dict[str, Column] | Sequence[dict[str, Any]] = (),
        geoms: Points | Sequence[Geom | None] | None = None,
        ops: str | Column | None = None,
    ) -> None:
        self.times: NDArray[np.int64] = np.asarray(times, np.int64)
        self.ids: NDArray[np.int64] = np.asarray(ids, np.int64)
        self.batches = batches if isinstance(batches, int) else np.asarray(batches, np.int64)
        self.types, self.attrs, self.geoms, self.ops = types, attrs, geoms, ops

    @classmethod
    def of(cls, events: Iterable[Event]) -> Events:
        """From whole events."""
        columns: list[Any] = list(zip(*events, strict=True))
        return cls(*columns)

    def __len__(self) -> int:
        return len(self.times)

    def in_order(self) -> Events:
        if len(times := self.times) < 2:
            return self
        ids = self.ids
        is_sorted = ((times[:-1] < times[1:]) | ((times[:-1] == times[1:]) & (ids[:-1] < ids[1:]))).all()
        return self if is_sorted else self.take(np.lexsort((ids, times)))

    def take(self, rows: Rows) -> Events:
        """Those at some positions."""
        batches, types, geoms, ops = (
            column.take(rows) if isinstance(column, Points) else column if _is_one(column) else taken(column, rows)
            for column in list[Any]([self.batches, self.types, self.geoms, self.ops])
        )
        attrs: Any = self.attrs
        attrs = {name: taken(attrs[name], rows) for name in attrs} if isinstance(attrs, dict) else taken(attrs, rows)
        return Events(self.times[rows], self.ids[rows], *list[Any]([batches, types, attrs, geoms, ops]))

    def column(self, name: str, rows: Rows | None = None) -> Column:
        """An attribute by the name that rules read it by, for all the events or for those at some positions."""
        given: Any = self.attrs
        if isinstance(given, dict) and (name in given or name not in (OP, TYPE)):
            given = given.get(name)
        elif name in (OP, TYPE):
            given = self.ops if name == OP else self.types
        else:
            return _attribute(given if rows is None else listed(taken(given, rows)), name)
        if given is None or isinstance(given, str):
            return [given] * len(self.times if rows is None else rows)
        column: Column = given
        return column if rows is None else taken(column, rows)

    def sole_type(self) -> str | None:
        """The one that they all have, if they do."""
        types = self.types
        if type(types) is str:
            return types
        if not (isinstance(types, (list, tuple)) and types and types[0] == types[len(types) // 2] == types[-1]):
            return None
        return types[0] if types.count(types[0]) == len(types) else None

    def count_types(self) -> dict[str, int]:
        """How many there are of each type that any has."""
        if (kind := self.sole_type()) is not None:
            return {kind: len(self.times)}
        if not isinstance(types := self.types, Coded):
            return Counter(listed(types))
        counts = Counter[str]()
        for kind, count in zip(types.values, np.bincount(types.codes).tolist(), strict=False):
            counts[kind] += count
        return +counts

    def each_batch(self) -> Sequence[int]:
        return [self.batches] * len(self.times) if isinstance(self.batches, int) else listed(self.batches)

    def each_type(self) -> Sequence[str]:
        return [self.types] * len(self.times) if isinstance(self.types, str) else listed(self.types)

    def each_geom(self) -> Sequence[Geom | None]:
        geoms = self.geoms
        return [None] * len(self) if geoms is None else geoms.listed() if isinstance(geoms, Points) else geoms

    def narrowed(self, kind: str, names: Iterable[str], rows: Indices) -> Events:
        """Those at some positions, which are of one type, with a column for each of some attributes and no other."""
        some = None if len(rows) == len(self) else rows
        columns = {name: self.column(name, some) for name in names}
        bare = Events(self.times, self.ids, self.batches, kind, {}, self.geoms)
        narrow = bare if some is None else bare.take(rows)
        narrow.attrs = columns
        return narrow

    def earliest_stored(self) -> tuple[int, int]:
        """The lowest id and the lowest batch."""
        return int(self.ids.min()), self.batches if isinstance(self.batches, int) else int(self.batches.min())

    def are_located(self) -> Flags:
        if isinstance(self.geoms, Points):
            return ~np.isnan(self.geoms.xs)
        return np.fromiter(map(bool, self.each_geom()), bool, len(self))

    def coordinates(self) -> tuple[Floats, Floats]:
        """An x is NaN where there is no geometry, and infinite where that is not a point."""
        if isinstance(self.geoms, Points):
            return self.geoms.xs, self.geoms.ys
        nothing, other = (np.nan, np.nan), (np.inf, np.inf)
        points = (geom if type(geom) is tuple else other if geom else nothing for geom in self.each_geom())
        xs, ys = coordinates_of(points).T
        return xs, ys

    def objects(self, blank: dict[str, Any], rows: Rows | None = None) -> list[dict[str, Any]]:
        """The attributes that `blank` has, in copies of it, for all the events or for those at some positions."""
        objects = list(map(dict.copy, repeat(blank, len(self.times if rows is None else rows))))
        given = self.attrs if rows is None and type(self.attrs) is dict else {}
        for name in blank:
            if type(values := given.get(name)) not in (list, tuple):  # A batch of one would mostly pay for calls.
                values = listed(self.column(name, rows))
            for attrs, value in zip(objects, values):  # type: ignore[arg-type]  # noqa: B905 - the keyword is slow
                attrs[name] = value
        return objects

    def tokens(self, blank: dict[str, Any], objects: Iterable[dict[str, Any]] | None = None) -> Iterator[Token]:
        """A token that is made only when its turn comes is still in the cache, and often freed at once."""
        attrs = self.objects(blank) if objects is None else objects
        batches = repeat(self.batches) if type(self.batches) is int else self.each_batch()
        return map(Token, self.times.tolist(), self.ids.tolist(), batches, attrs, self.each_geom())

    def token(self, row: int, blank: dict[str, Any]) -> Token:
        """One of some that are `narrowed`."""
        columns: Any = self.attrs
        attrs, geoms = blank.copy(), self.geoms
        for name in blank:
            attrs[name] = value_at(columns[name], row)
        batch = self.batches if isinstance(self.batches, int) else self.batches.item(row)
        return Token(self.times.item(row), self.ids.item(row), batch, attrs, None if geoms is None else geoms[row])

    def whole(self) -> list[Event]:
        """The opposite of `of`."""
        attrs = self.attrs
        if isinstance(attrs, dict):
            columns = {name: listed(column) for name, column in attrs.items()}
            attrs = [{name: column[row] for name, column in columns.items()} for row in range(len(self))]
        counted = self.times.tolist(), self.ids.tolist(), self.each_batch()
        return list(zip(*counted, self.each_type(), attrs, self.each_geom(), strict=True))


def _is_one(column: object) -> bool:
    return column is None or isinstance(column, (int, str))


def _attribute(rows: Sequence[dict[str, Any]], name: str) -> list[Any]:
    with suppress(KeyError):
        return list(map(itemgetter(name), rows))
    spellings = [other for other in set().union(*rows) if other.casefold() == name.casefold()] or [name]
    return list(map(find, rows, repeat(name)) if spellings[1:] else map(dict.get, rows, repeat(spellings[0])))
