"""A batch as the sieves see it: a part for each type that rules read, with just the columns that they read."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from cepdb.engine.expressions.zones import Found, ZoneFinder
from cepdb.engine.model.columns import Coded, coded
from cepdb.engine.model.events import Events
from cepdb.engine.model.tokens import Token
from cepdb.engine.operators.source import TypeSource
from cepdb.net import canonical_name
from cepdb.space.arrays import Indices


class Part(NamedTuple):
    rows: Indices
    """Where its events are in the batch."""
    events: Events


class Batch:
    """A sieve keeps it for as long as it owes any of its events."""

    def __init__(self, events: Events, types: Mapping[str, TypeSource]) -> None:
        self.times, self.ids = events.times, events.ids
        self.parts: dict[TypeSource, Part] = {}
        sole = events.sole_type()
        kinds = coded(events.types) if sole is None else Coded(np.zeros(len(events), np.intp), [sole])
        of_kind = [types.get(canonical_name(kind)) for kind in kinds.values]
        self._sources = list(dict.fromkeys(of_kind))
        numbers = {source: number for number, source in enumerate(self._sources)}
        self._source_of = np.array([numbers[source] for source in of_kind], np.intp)[kinds.codes]
        self._position = np.empty(len(events), np.intp)
        """Of each event, in its part."""
        self._found: dict[ZoneFinder, Found] = {}
        for source, rows in self._by_source(np.arange(len(events))):
            self.parts[source] = part = Part(rows, events.narrowed(source.name, source.attributes, rows))
            self._position[rows] = np.arange(len(rows))
            for finder in source.finders:
                self._found[finder] = finder.prepare_columns(part.events)

    def __len__(self) -> int:
        return len(self.times)

    def activate(self) -> None:
        """Give the zone finders its events' zones again, after they have had another batch's."""
        for finder, found in self._found.items():
            finder.found = found

    def position(self, row: int) -> tuple[int, int]:
        """An event's time and id."""
        return self.times.item(row), self.ids.item(row)

    def token(self, row: int) -> tuple[TypeSource, Token]:
        source: Any = self._sources[self._source_of.item(row)]
        return source, self.parts[source].events.token(self._position.item(row), source.blank)

    def tokens(self, rows: Indices) -> tuple[list[TypeSource], list[Token]]:
        """Those of some rows, which are sorted, and the place of each."""
        made = {}
        for source, own in self._by_source(rows):
            events = self.parts[source].events
            made[source] = (events if len(own) == len(events) else events.take(self._position[own])).tokens(
                source.blank
            )
        sources: list[Any] = list(map(self._sources.__getitem__, self._source_of[rows].tolist()))
        return sources, list(map(next, map(made.__getitem__, sources)))

    def _by_source(self, rows: Indices) -> Iterator[tuple[TypeSource, Indices]]:
        groups = [rows]
        if len(self._sources) > 1:
            numbers = self._source_of[rows]
            order = np.argsort(numbers.astype(np.min_scalar_type(len(self._sources))), kind="stable")
            groups = np.split(rows[order], np.cumsum(np.bincount(numbers))[:-1])
        return ((source, own) for source, own in zip(self._sources, groups, strict=False) if source and len(own))


class Backlog:
    """The batches of which a sieve owes events. An event's *number* counts the rows of all the batches before."""

    def __init__(self) -> None:
        self._batches: list[tuple[int, Batch]] = []
        self.end = 0

    def add(self, batch: Batch) -> int:
        """Returns the number of its first row."""
        self._batches.append((start := self.end, batch))
        self.end += len(batch)
        return start

    def __len__(self) -> int:
        """The rows that it keeps in memory."""
        return sum(len(batch) for _, batch in self._batches)

    def keep_only(self, numbers: Indices) -> None:
        """The batches that have any of some numbers, which are sorted."""
        self._batches = [(start, batch) for start, batch, own in self._divided(numbers) if len(own)]

    def events(self, numbers: Indices) -> Iterator[tuple[Batch, list[TypeSource], list[Token]]]:
        """Those with some numbers, which are sorted, by batch."""
        for start, batch, own in self._divided(numbers):
            if len(own):
                yield batch, *batch.tokens(own - start)

    def _divided(self, numbers: Indices) -> list[tuple[int, Batch, Indices]]:
        cuts = np.searchsorted(numbers, [start for start, _ in self._batches] + [self.end]).tolist()
        return [(*kept, numbers[low:high]) for kept, low, high in zip(self._batches, cuts, cuts[1:], strict=False)]
