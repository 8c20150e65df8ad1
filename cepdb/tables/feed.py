"""The rows of a table as events, in order of time and in constant memory.

Where the time is one column of times or of whole numbers, the server sorts the rows and each piece is detected as it
comes. Any other time, such as text, has an order only once it is read, so those rows are sorted as a file's are.
"""

import pickle
import weakref
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import copy
from datetime import UTC
from functools import cached_property, lru_cache
from itertools import count, groupby
from tempfile import TemporaryFile
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

from cepdb import engine
from cepdb.cdl import Rule, needs
from cepdb.errors import CepdbError
from cepdb.files import kinds
from cepdb.files.events import Events, Tally
from cepdb.files.source import Origin, Record
from cepdb.offline.detection import sole_type
from cepdb.offline.feed import PIECE, Feed, Geoms, spelled
from cepdb.offline.spool import Spool, spooling
from cepdb.offline.tabled import TableFeed
from cepdb.space import Space
from cepdb.space.arrays import Indices, Shapes
from cepdb.store.public.records import Event
from cepdb.tables.dates import Dates, PieceKinds
from cepdb.tables.pieces import Piece
from cepdb.tables.reading import Fetched, Reader, reading
from cepdb.tables.relation import Relation

_SAMPLE = 100


class _Later(Origin):
    """The same origin, for a piece that has `skipped` rows before it."""

    def __init__(self, whole: Origin, skipped: int) -> None:
        vars(self).update(vars(whole))
        self._whole, self._skipped = whole, skipped

    def error(self, line: int | None, cause: str) -> CepdbError:
        return self._whole.error(line and line + self._skipped, cause)

    def note(self, text: str, topic: str = "") -> None:
        self._whole.note(text, topic)


class _LaterTally(Tally):
    def __init__(self, whole: Tally, skipped: int) -> None:
        self._whole, self._skipped = whole, skipped

    def add(self, line: int, cause: str, rows: int = 1) -> None:
        self._whole.add(line + self._skipped, cause, rows)


class _PieceFeed(TableFeed):
    """Made from a sample, which chooses the columns as a frame's first rows do. `over` gives each piece's feed."""

    _table: Piece

    def __init__(self, sample: Piece, space: Space, default_type: str | None, dates: Dates) -> None:
        self.dates, sample.kinds = dates, PieceKinds(sample.origin, dates)
        self.default_type = sample.origin.options.type or default_type
        super().__init__(sample, space, default_type)
        self._has_shapes = self._shapes is not None
        self.time_columns: Sequence[str] = self._layout.time
        self.lacks_fix = bool(self._layout.position and self._layout.blank)
        """Whether it has no coordinates, and so cannot show which columns are their hemispheres."""
        self.has_one_type = self._layout.type is None

    def over(self, piece: Piece) -> Self:
        feed = copy(self)
        feed._table, feed._origin = piece, piece.origin
        piece.kinds = PieceKinds(piece.origin, self.dates)
        del feed._shapes
        weakref.finalize(feed, piece.release)
        feed.times = TableFeed._times(feed, self._layout.time)
        feed.types = feed._types(self._layout.type, self.default_type)
        return feed

    def needed(self, attributes: Collection[str]) -> list[str]:
        """The columns that hold these attributes, the time, the type and the place."""
        layout, names = self._layout, self._table.names
        axes = [name for axis in layout.position or () for name in (axis.column, axis.hemisphere_column)]
        chosen = [name for name in (*layout.time, layout.type, layout.geometry, *axes) if name]
        wanted = {spelled(name, names) for name in attributes}
        found = [name for name in names if name in wanted or any(f"{it}.".startswith(f"{name}.") for it in chosen)]
        return [*found, self._table.shaped] if self._has_shapes and self._table.shaped else found

    def are_counts(self, extremes: Sequence[int]) -> bool:
        """Whether all whole numbers between two are times in one unit, and so in order."""
        return self._counted(np.array(extremes)) is not None

    def whole(self, names: Collection[str], skipped: int, impossible: Tally) -> tuple[engine.Events, int]:
        """All its events, and how many of them have a geometry."""
        rows, self._impossible, self._located = np.arange(len(self.times)), _LaterTally(impossible, skipped), 0
        attrs = {name: self.attribute(name, rows) for name in names}
        return engine.Events(self.times, rows + skipped + 1, 0, self.types, attrs, self.geoms(rows)), self._located

    @cached_property
    def _shapes(self) -> Shapes | None:  # type: ignore[override]
        return self._table.shapes() if self._has_shapes else None

    def _times(self, names: tuple[str, ...]) -> NDArray[np.int64]:
        """The sample's are not read, since only a later row may settle how."""
        return np.zeros(self._table.length, np.int64)

    def _geoms(self, rows: Indices, impossible: Tally) -> Geoms:
        if self._has_shapes and (plain := self._table.points()):
            points = self._space.points(plain.xs, plain.ys)
            if np.isnan(points.xs).sum() == plain.nulls and not (plain.nulls and self._layout.position):
                return self._space.points(plain.xs[rows], plain.ys[rows])
        return super()._geoms(rows, impossible)


class Stream(Feed):
    """Pieces that the server has sorted. Each is kept in a temporary file, since a match may list any earlier row."""

    def __init__(self, reader: Reader, sample: _PieceFeed, coming: Iterator[Fetched], file: IO[bytes]) -> None:
        self._reader, self._sample, self._coming, self._file = reader, sample, coming, file
        self._estimate = reader.estimate()
        self._offsets: list[int] = []
        self._skipped = [0]
        """For each piece, where it is in the file and how many rows come before it."""
        self._last = self._located = self._fed = 0
        self._impossible = Tally(reader.origin)
        self._kept = lru_cache(maxsize=4)(self._load)

    def counts(self) -> tuple[int, int]:
        """About how many events there are, and how many so far have had a geometry."""
        return max(self._estimate, self._skipped[-1]), self._located

    def span(self) -> tuple[int, int] | None:
        """The end is that of the rows so far."""
        first = self._piece(0)
        return None if first is None else (int(first.times[0]), self._last)

    def pieces(self, names: Collection[str], size: int = PIECE) -> Iterator[engine.Events]:
        for number in count():
            if (feed := self._piece(number)) is None:
                return
            is_new = number == self._fed
            impossible = self._impossible if is_new else Tally(self._reader.origin)
            events, located = feed.whole(names, self._skipped[number], impossible)
            if is_new:
                self._fed, self._located = number + 1, self._located + located
            yield events

    def events(self, ids: list[int]) -> dict[int, Event]:
        found: dict[int, Event] = {}
        for number, own in groupby(ids, lambda event_id: bisect_right(self._skipped, event_id - 1) - 1):
            skipped = self._skipped[number]
            events = self._kept(number).events([event_id - skipped for event_id in own])
            found |= {row + skipped: event for row, event in events.items()}
        return found

    def attributes_by_type(self, compared: Collection[str]) -> dict[str, dict[str, bool]]:
        found: dict[str, dict[str, bool]] = {}
        for number in range(len(self._offsets)):
            for kind, names in self._kept(number).attributes_by_type(compared).items():
                found[kind] = {name: has_value or found.get(kind, names)[name] for name, has_value in names.items()}
            if self._sample.has_one_type and all(all(names.values()) for names in found.values()):
                break  # No later piece could add anything.
        return found

    def conclude(self) -> None:
        self._impossible.report_impossible(self._located)

    def _piece(self, number: int) -> _PieceFeed | None:
        if number == len(self._offsets):
            if (fetched := next(self._coming, None)) is None:
                self._sample.dates.all_values = self._values  # The transaction has ended.
                return None
            self._offsets.append(self._file.seek(0, 2))
            self._skipped.append(self._skipped[-1] + fetched[1])
            try:
                pickle.dump(fetched, self._file, pickle.HIGHEST_PROTOCOL)
            except OSError as error:
                raise CepdbError(
                    f"the rows cannot be kept in a temporary file: {error}. TMPDIR chooses its folder"
                ) from None
            self._last = int(self._kept(number).times[-1])
        return self._kept(number)

    def _values(self, name: str) -> Iterator[Any]:
        for offset in self._offsets:
            self._file.seek(offset)
            yield from self._reader.values_in(pickle.load(self._file), name)

    def _load(self, number: int) -> _PieceFeed:
        self._file.seek(self._offsets[number])
        origin = _Later(self._reader.origin, self._skipped[number])
        return self._sample.over(self._reader.piece(pickle.load(self._file), origin))


@contextmanager
def feeding(
    relation: Relation,
    origin: Origin,
    rules: Sequence[Rule],
    space: Space,
    whole_events: bool,
    size: int = PIECE,
    in_spool: bool = False,
) -> Iterator[Stream | Spool]:
    """The transaction ends with the last row. Without `whole_events`, only the columns that rules read are fetched."""
    with ExitStack() as lasting, ExitStack() as connected:
        reader = connected.enter_context(reading(relation, origin))
        dates = Dates(lambda name: reader.values(name, size))
        sample = _PieceFeed(reader.first(_SAMPLE), space, sole_type(rules), dates)
        if not in_spool and (order := _order(reader, sample)):
            read = {name for rule in rules for _, name in needs(rule).attributes}
            names = list(reader.kinds) if whole_events else sample.needed(read)

            def coming() -> Iterator[Fetched]:
                yield from reader.fetch(names, size, order)
                connected.close()

            yield Stream(reader, sample, coming(), lasting.enter_context(TemporaryFile()))
        else:
            spool = lasting.enter_context(spooling(space))
            spool.add(
                Events(origin, lambda: kinds.records(origin, lambda: _records(reader, size)), sample.default_type)
            )
            del origin.notes[0]  # A file's summary.
            connected.close()
            yield spool


def _order(reader: Reader, sample: _PieceFeed) -> str | None:
    """The column by which the server can put the rows in order of time."""
    options = reader.origin.options
    if len(sample.time_columns) != 1 or options.column_types or sample.lacks_fix:
        return None
    kind = reader.kinds.get(name := sample.time_columns[0])
    if kind == "integer":
        extremes = reader.extremes(name)
        return name if None not in extremes and sample.are_counts(extremes) else None
    return name if kind == "timestamptz" or (kind == "timestamp" and options.timezone is UTC) else None


def _records(reader: Reader, size: int) -> Iterator[Record]:
    line = 1
    for piece in map(reader.piece, reader.fetch(reader.kinds, size)):
        yield from piece.records(line)
        line += piece.length
        piece.release()
