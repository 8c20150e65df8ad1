"""Columns as rules must find them: of the type that the user named, and with dates and times in ISO 8601.

In a file read in Vienna's time, `30.06.2024 09:30` becomes `2024-06-30T09:30:00+02:00` and `13.05.2024` becomes
`2024-05-13`. Without its offset, a rule would read the first in the rule's own zone.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, groupby, islice, repeat
from typing import Any

from cepdb.files import attributes, cells, columns, timecolumns, times
from cepdb.files.source import Origin, Record, batches, by_part

_CELLS_THAT_DECIDE = 20
_MOST_COLUMNS = 10_000
_HOLDERS, _UNTYPED = frozenset({dict, list}), (dict, list, type(None))
_NAMES = ("track", "name", "title", "label")  # A device names a track after its start, and a survey after its day.
# Versions, sort codes and lots are spelled like some dates: 22.04.03, 2024.1.3, 20-11-15, 1SEP24, 2024-05-12_02.
_MAY_BE_CODE = re.compile(r"\d\d?[-.]\d\d?[-.]\d\d|\d{4}\.(\d\.\d+|\d+\.\d)|\d+[A-Za-z]{3}\d\d|[-.\d]+[_:]\d{1,4}")
_COUNT = re.compile(rf"(1\d|2[01])\d{{8}}(\d{{3}}){{0,3}}(\.\d+)?|{times.COMPACT.pattern}")  # From 2001 to 2039.
_COUNT_OR_DAY = re.compile(f"{_COUNT.pattern}|{timecolumns.SPREADSHEET_DAY.pattern}")


def records(origin: Origin, read: Callable[[], Iterable[Record]]) -> Iterator[Record]:
    """`read` gives the records afresh each time, since only a later one may settle which number is the day."""
    kinds = Kinds(origin, lambda name: (columns.flattened(record[2]).get(name) for record in read()))
    return chain.from_iterable(piece for batch in batches(read()) for piece in origin.sifted(kinds.records, batch))


def note_counts(origin: Origin, rows: Sequence[dict[str, Any]], skipped: Iterable[str]) -> None:
    """Name the columns of numbers that could be times. To convert them would spoil ids and amounts."""
    for name in attributes.without(dict.fromkeys(chain(*rows)), *skipped):
        texts = [str(cell) for cell in attributes.cells_of(rows, name) if cell]  # A 0 often stands for never.
        spelling = _COUNT_OR_DAY if origin.options.time_unit == "excel" or timecolumns.may_hold_time(name) else _COUNT
        if texts and all(map(spelling.fullmatch, texts)) and not columns.given_type(origin.options, name):
            cause = f"column {name!r} holds numbers such as {texts[0]}, which rules cannot compare with a time"
            origin.note(f"{cause}. If they are times, use --column-type {name}=time", f"count {name}")


class Kinds:
    """The columns of one origin. One is of times if most of its first cells spell a date. Its other cells stay."""

    def __init__(self, origin: Origin, all_values: Callable[[str], Iterable[Any]]) -> None:
        self._origin, self._all_values = origin, all_values
        self._readers: dict[str, times.TimeReader] = {}
        self._plain_cells, self._firsts = Counter[str](), dict[str, list[Any]]()

    def records(self, batch: list[Record]) -> list[Record]:
        """The next few, rewritten in place."""
        lines, names, rows, _ = by_part(batch)
        self._rewrite(lines, rows, chain.from_iterable(alike for alike, _ in groupby(names)), "")
        if not self._origin.holds_events:  # For events it must wait until their time is chosen.
            note_counts(self._origin, list(map(columns.flattened, rows[:_CELLS_THAT_DECIDE])), ())
        return batch

    def _rewrite(self, lines: Any, rows: Sequence[Any], names: Iterable[str], prefix: str) -> None:
        if len(self._plain_cells) > _MOST_COLUMNS:  # Objects may have ids for names.
            self._plain_cells.clear()
        for name in dict.fromkeys(names):
            if self._plain_cells[path := prefix + name] < _CELLS_THAT_DECIDE:
                self.rewrite_inside(path, lines, given := attributes.cells_of(rows, name))
                for row, cell in zip(rows, self.column(path, lines, given), strict=True):
                    if cell is not None:
                        row[name] = cell

    def rewrite_inside(self, name: str, lines: Any, values: list[Any]) -> None:
        """The objects and lists among a column's cells. The members of its lists are one column, `NAME.*`."""
        if _HOLDERS.isdisjoint(map(type, values)) or name.count(".") >= columns.DEEPEST:
            return
        objects = [value if type(value) is dict else {} for value in values]
        self._rewrite(lines, objects, chain.from_iterable(objects), f"{name}.")
        lists = [value if type(value) is list else [] for value in values]
        members, at = list(chain(*lists)), list(chain(*map(repeat, lines, map(len, lists))))
        self.rewrite_inside(f"{name}.*", at, members)
        read = iter(self.column(f"{name}.*", at, members))
        for each in lists:
            each[:] = islice(read, len(each))

    def column(self, name: str, lines: Any, values: list[Any]) -> list[Any]:
        """The next cells of a column, which are on these lines."""
        read: list[Any] = []
        try:
            if kind := columns.given_type(self._origin.options, name):
                read += (value if isinstance(value, _UNTYPED) else self._typed(name, kind, value) for value in values)
            elif reader := self._readers.get(name) or self.reader(name, values):
                read += reader.all_in_iso(values) or map(reader.in_iso, values)
        except ValueError as error:
            cause = f"in column {name!r}, {error}. To read it as something else, see --column-type"
            raise self._origin.error(lines[len(read)], cause) from None
        return read or values

    def _typed(self, name: str, kind: str, value: Any) -> Any:
        if kind == "time":
            return (self._readers.get(name) or self._new_reader(name, [])).read(value).isoformat()
        return cells.as_text(value) if kind == "text" else cells.as_number(value)

    def reader(self, name: str, values: Iterable[Any]) -> times.TimeReader | None:
        """A new one, if these are the first values of a column of times."""
        first = list(islice((value for value in values if value is not None), _CELLS_THAT_DECIDE))
        is_name = name.rpartition(".*.")[2].lower() in _NAMES
        dates = [it for it in first if type(it) is str and not is_name and times.spells_date(it)]
        if not timecolumns.may_hold_time(name.replace(".*", "").rpartition(".")[2]):
            usual = {str(it).partition(" ")[0].translate(times.ZEROS) for it in chain(*self._firsts.values())}
            dates = [it for it in dates if not _MAY_BE_CODE.fullmatch(it) or it.translate(times.ZEROS) in usual]
        if 2 * len(dates) < max(len(first), 1):
            self._plain_cells[name] += sum(type(value) not in _HOLDERS for value in first)
            return None
        return self._new_reader(name, first)

    def _new_reader(self, name: str, first: list[Any]) -> times.TimeReader:
        """Its own dates settle their order, or else those of the columns before it."""
        origin, firsts = self._origin, {name: first} | self._firsts
        dates = lambda: (v for n in firsts for v in chain(firsts[n], self._all_values(n)))  # noqa: E731
        reader, self._firsts[name] = times.TimeReader(origin.options, origin.note, dates), first
        reader.in_utc, self._readers[name] = timecolumns.says_utc(name), reader
        return reader
