"""Columns of dates and times, rewritten as ISO 8601, which is all that rules take for a time.

In a file read in Vienna's time, `30.06.2024 09:30` becomes `2024-06-30T09:30:00+02:00` and `13.05.2024` becomes
`2024-05-13`. Without its offset, a rule would read the first in the rule's own zone.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, repeat
from typing import Any

from cepdb.errors import CepdbError
from cepdb.files import columns, times
from cepdb.files.source import BATCH_ROWS, Origin, Record
from cepdb.files.unclear import UnclearTimeError

_CELLS_THAT_DECIDE = 20
_MOST_COLUMNS = 10_000


def records(origin: Origin, read: Callable[[], Iterable[Record]]) -> Iterator[Record]:
    """`read` gives the records afresh each time, since only a later one may settle which number is the day."""

    def all_values(name: str) -> Iterator[Any]:
        return (columns.flattened(attrs).get(name) for _, _, attrs, _ in (latest if origin.is_live else read()))

    def rewritten(batch: list[Record]) -> list[Record]:
        lines, names, rows, _ = zip(*batch, strict=True)
        latest[:] = batch
        try:
            dated.rewrite(lines, rows, names[0] if names.count(names[0]) == len(names) else None)
        except CepdbError as error:
            origin.reject(error)
            return []
        return batch

    dated, found, latest = Dated(origin, all_values), iter(read()), list[Record]()
    batches = iter(lambda: list(islice(found, 1 if origin.is_live else BATCH_ROWS)), [])
    return chain.from_iterable(map(rewritten, batches))


class Dated:
    """The columns of one origin. One is of times if most of its first cells spell a date. Its other cells stay."""

    def __init__(self, origin: Origin, all_values: Callable[[str], Iterable[Any]]) -> None:
        self._origin, self._all_values = origin, all_values
        self._readers: dict[str, times.TimeReader] = {}
        self._other_cells: dict[str, int] = {}

    def rewrite(self, lines: Sequence[int], rows: Sequence[Any], names: Iterable[str] | None, prefix: str = "") -> None:
        """In place, with the objects that the rows hold. `names` are those of every row, if they are alike."""
        for name in names or dict.fromkeys(chain.from_iterable(rows)):
            if self._other_cells.get(path := prefix + name, 0) >= _CELLS_THAT_DECIDE:
                continue
            cells = list(map(dict.get, rows, repeat(name)))
            if dict in map(type, cells):
                if path.count(".") < columns.DEEPEST:
                    self.rewrite(lines, [cell if type(cell) is dict else {} for cell in cells], None, f"{path}.")
            elif (read := self.column(path, lines, cells)) is not cells:
                for row, cell in zip(rows, read, strict=True):
                    if cell is not None:
                        row[name] = cell

    def column(self, name: str, lines: Sequence[int], cells: list[Any]) -> list[Any]:
        """The next cells of a column."""
        if (reader := self.reader(name, cells)) is None:
            return cells
        if plain := reader.all_in_iso(cells):
            return plain
        read: list[Any] = []
        try:
            read += (reader.in_iso(cell) if type(cell) is str else cell for cell in cells)
        except UnclearTimeError as error:
            raise self._origin.error(lines[len(read)], f"{error} (column {name!r})") from None
        return read

    def reader(self, name: str, cells: Iterable[Any]) -> times.TimeReader | None:
        """That of a column of times."""

        def all_values() -> Iterable[Any]:
            """The column's own dates settle their order, or else the other columns' do."""
            return chain.from_iterable(map(self._all_values, dict.fromkeys([name, *self._readers])))

        if name in self._readers:
            return self._readers[name]
        first = list(islice((str(cell) for cell in cells if cell is not None), _CELLS_THAT_DECIDE))
        is_text = any(kind == "text" and columns.named([name], it) for it, kind in self._origin.options.column_types)
        if is_text or 2 * sum(map(times.spells_date, first)) < max(len(first), 1):
            if len(self._other_cells) > _MOST_COLUMNS:  # Objects may have ids for names.
                self._other_cells.clear()
            self._other_cells[name] = self._other_cells.get(name, 0) + len(first)
            return None
        self._readers[name] = reader = times.TimeReader(self._origin.options, self._origin.note, all_values)
        reader.in_utc = columns.says_utc(name)
        return reader
