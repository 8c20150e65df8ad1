"""Events in a data frame, whose columns are recognised as a file's are."""

import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import repeat
from operator import is_not
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cepdb import engine, extras
from cepdb.engine.model.columns import coded, listed, taken
from cepdb.engine.model.values import to_datetime, to_micros
from cepdb.errors import CepdbError
from cepdb.files import attributes, columns
from cepdb.files.arrow import ArrowTable
from cepdb.files.events import Tally
from cepdb.files.layout import ROWS_THAT_DECIDE, Layout, type_in
from cepdb.files.options import ReadOptions
from cepdb.files.source import Origin
from cepdb.files.tables import PandasTable, Table
from cepdb.files.times import TimeReader
from cepdb.files.unclear import NANOSECONDS
from cepdb.offline.feed import ColumnFeed, Geoms, geoms_of, plain_shapes, spelled
from cepdb.space import Points, Space
from cepdb.space.arrays import Indices
from cepdb.space.geom import givens_of
from cepdb.store.public.records import Event
from cepdb.tables.relation import Relation

_OPTION = re.compile(r"--column-type ([^=]+)=time$|(?<![\w'])--([a-z-]+)(?: ((?!and\b|or\b)\w[\w,-]*(?<!,)))?")
_FLAGS = {
    "plane": "plane=True",
    "column-type": "column_types",
    "day-first": "day_first=True",
    "month-first": "day_first=False",
    "year-first": "year_first=True",
}
_FIRST_DAY, _LAST_DAY = np.array(["0001-01-01", "9999-12-31"], "M8[D]")


class Argument(Origin):
    """An argument of `detect`. Its messages name keyword arguments, where a file's name options."""

    def __init__(self, name: str, options: ReadOptions) -> None:
        super().__init__(name, name.removesuffix("s"), options, "row")
        self.remarks_on_points = False

    def error(self, line: int | None, cause: str) -> CepdbError:
        return super().error(line, _OPTION.sub(_keyword, cause))

    def note(self, text: str, topic: str = "") -> None:
        super().note(_OPTION.sub(_keyword, text), topic)


def _keyword(option: re.Match[str]) -> str:
    of_times, name, value = option.groups()
    if of_times:
        return f"column_types={ {of_times: 'time'} }"
    return _FLAGS.get(name) or name.replace("-", "_") + (f"={value!r}" if value else "=")


def table_of(data: Any, origin: Origin) -> Table | None:
    """The table, if that is what the data is."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.Series):  # Its index names its zones, or keys its rows.
        is_unnamed = data.index.names == [None] and data.index.dtype.kind != "M"
        data = (data.rename_axis("name") if is_unnamed else data).to_frame(data.name or "value").reset_index()
    if pandas and isinstance(data, pandas.DataFrame):
        return PandasTable(origin, data)
    if isinstance(data, Relation):
        from cepdb.tables import reading  # It loads the database's driver, which frames do without.

        return reading.whole(data, origin)
    if type(data).__name__ == "LazyFrame":  # Polars has yet to run its query.
        try:
            data = data.collect()
        except sys.modules["polars"].exceptions.PolarsError as error:
            raise origin.error(None, f"its query failed: {error}") from None
    if hasattr(data, "__arrow_c_stream__"):
        arrow = extras.library("pyarrow", "reading Arrow data")
        try:
            return ArrowTable(origin, arrow.RecordBatchReader.from_stream(data).read_all())
        except arrow.ArrowException as error:
            raise origin.error(None, f"a {type(data).__name__} cannot be read as a frame of columns: {error}") from None
    return None


class TableFeed(ColumnFeed):
    def __init__(self, table: Table, space: Space, default_type: str | None) -> None:
        self._table, self._space, self._origin = table, space, table.origin
        options = table.origin.options
        self._layout = layout = Layout(self._origin)
        is_named = options.lon_column or columns.named(table.names, options.geometry_column or "")
        self._shapes = None if is_named else table.shapes()
        with self._origin.refusing(None):
            layout.choose(table.names, table.rows(slice(ROWS_THAT_DECIDE)), self._shapes is not None)
            if later := _first_filled(table, layout.blank):
                layout.choose(table.names, table.rows(np.array(later)), False)
            if not layout.time and table.length:
                raise ValueError(layout.no_time(table.names))
        if self._shapes is None:
            layout.check_options()
        self.times = self._times(layout.time) if table.length else np.empty(0, np.int64)
        self.types = self._types(layout.type, options.type or default_type)
        self._impossible = Tally(self._origin)
        self._located = 0

    def attribute(self, name: str, rows: Indices) -> engine.Column:
        column = spelled(name, self._table.names)
        values = [None] * len(rows) if column is None else self._table.column(column).plain(rows)
        if isinstance(values, list):  # The times in objects and lists are read only on demand.
            self._table.kinds.rewrite_inside(str(column), rows + 1, values)
        return values

    def geoms(self, rows: Indices) -> Geoms:
        geoms = self._geoms(rows, self._impossible)
        self._located += len(rows) - len(_unlocated(geoms))
        return geoms

    def events(self, ids: list[int]) -> dict[int, Event]:
        rows = np.array(ids, np.intp) - 1
        times, types = map(to_datetime, self.times[rows].tolist()), listed(taken(self.types, rows))
        geoms = self._geoms(rows, Tally(self._origin))
        shapes = givens_of(geoms.listed() if isinstance(geoms, Points) else geoms)
        return dict(zip(ids, map(Event, types, times, self._table.rows(rows), shapes), strict=True))

    def names(self, rows: Indices) -> Sequence[str]:
        return self._table.names

    def conclude(self) -> None:
        """Note what was wrong with the rows, once all have been fed."""
        self._impossible.report_impossible(self._located)

    def _times(self, names: tuple[str, ...]) -> NDArray[np.int64]:
        found = [self._table.column(name) for name in names]
        if len(found) == 1 and (counted := self._counted(found[0].array)) is not None:
            return counted
        parts = [column.values() for column in found]
        length = self._table.length
        values = parts[0] if len(parts) == 1 else self._layout.all_time_values(attributes.rows(names, parts, length))
        reader = TimeReader(self._origin.options, self._origin.note, lambda: values)
        reader.in_utc = self._layout.in_utc
        if plain := reader.read_all(values):
            return np.fromiter(map(to_micros, plain), np.int64, len(plain))
        times = []
        try:
            for value in values:
                if value is None:
                    raise ValueError(self._layout.no_time(names))
                times.append(to_micros(reader.read(value)))
        except ValueError as error:
            raise self._origin.error(len(times) + 1, str(error)) from None
        return np.array(times, np.int64)

    def _counted(self, array: NDArray[Any]) -> NDArray[np.int64] | None:
        """Times that need no reading one by one: NumPy's own, and whole numbers in one unit."""
        if (
            array.dtype.kind == "M"
            and _FIRST_DAY <= array.min().astype("M8[D]") <= array.max().astype("M8[D]") <= _LAST_DAY
        ):
            return array.astype("datetime64[us]").view(np.int64)
        if array.dtype.kind != "i":
            return None
        ends, notes = (int(array.min()), int(array.max())), []
        reader = TimeReader(self._origin.options, lambda text, topic: notes.append(text))
        with suppress(ValueError):
            read = [to_micros(reader.read(end)) for end in ends]
            for size in NANOSECONDS.values():
                if not notes and read == [(end * size + 500) // 1000 for end in ends]:
                    counts = array.astype(np.int64)
                    return counts * (size // 1000) if size > 1 else (counts + 500) // 1000
        return None

    def _types(self, column: str | None, fixed: str | None) -> engine.Coded:
        if column is None:
            if fixed is None and self._table.length:
                raise self._origin.error(None, "no column holds the type. Use --type NAME, or --type-column NAME")
            return engine.Coded(np.zeros(self._table.length, np.intp), [fixed] if self._table.length else [])
        codes, values = self._table.distinct(column)
        kinds: list[str] = []
        try:
            kinds += (type_in(value, column) for value in values)
        except ValueError as error:
            raise self._origin.error(int(np.argmax(codes == len(kinds))) + 1, str(error)) from None
        alike = coded(kinds)  # Such as those that differ only by spaces round them.
        return engine.Coded(alike.codes[codes], alike.values)

    def _geoms(self, rows: Indices, impossible: Tally) -> Geoms:
        """What cannot be taken in bulk, such as `33°27′S` or an impossible point, is read as a file's row is."""
        layout, plain = self._layout, self._plain_geoms(rows)
        if not (layout.position or layout.geometry or self._shapes is not None) or not (indices := _unlocated(plain)):
            return plain
        geoms = plain.listed() if isinstance(plain, Points) else plain
        rest, blobs = rows[indices], list[bytes | None]()
        names = (name for axis in layout.position for name in (axis.column, axis.hemisphere_column) if name)
        cells = {name: self._table.column(name).values(rest) for name in names}
        if layout.geometry:
            cells[layout.geometry] = self._table.column(layout.geometry).array[rest].tolist()
        for n, row in enumerate(rest.tolist()):
            shape = None if self._shapes is None else self._shapes[row]
            if shape is not None and not np.isfinite(shape.bounds).any():  # GeoPandas makes NaN into such a point.
                shape = None
            try:
                blobs.append(layout.ewkb({name: cells[name][n] for name in cells}, shape))
            except ValueError as error:
                blobs.append(None)
                impossible.add(row + 1, str(error))
        for index, geom in zip(indices, self._space.read(blobs), strict=True):
            geoms[index] = geom
        return geoms if any(blobs) else plain

    def _plain_geoms(self, rows: Indices) -> Geoms:
        if self._shapes is not None:
            return geoms_of(self._shapes[rows], self._space)
        if self._layout.geometry:
            cells = self._table.column(self._layout.geometry).array[rows]
            return geoms_of(plain_shapes(cells.astype(object)), self._space)
        axes = [self._table.column(axis.column) for axis in self._layout.position if axis.is_plain]
        if len(axes) < 2 or any(axis.array.dtype.kind not in "fiu" for axis in axes):
            return Points(*np.full((2, len(rows)), np.nan))
        xs, ys = (c.array[rows] if c.array.dtype == float else np.array(c.values(rows), float) for c in axes)
        return self._space.points(xs, ys)


def _first_filled(table: Table, names: Iterable[str]) -> list[int]:
    """The first row that has a value in each of these columns, if any has."""
    filled = (np.flatnonzero(np.fromiter(map(is_not, table.column(it).values(), repeat(None)), bool)) for it in names)
    return sorted({int(rows[0]) for rows in filled if len(rows)})


def _unlocated(geoms: Geoms) -> list[int]:
    if isinstance(geoms, Points):
        return list(np.flatnonzero(np.isnan(geoms.xs)).tolist())
    return [index for index, geom in enumerate(geoms) if geom is None]
