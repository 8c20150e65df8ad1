"""Events in a data frame, whose columns are recognised as a file's are."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from cepdb import extras
from cepdb.engine.model.values import to_datetime, to_micros
from cepdb.errors import CepdbError
from cepdb.files import columns, geometry
from cepdb.files.arrow import ArrowTable
from cepdb.files.events import Tally
from cepdb.files.layout import Axis, Layouts, type_in
from cepdb.files.options import ReadOptions
from cepdb.files.source import Origin
from cepdb.files.tables import Column, PandasTable, Table
from cepdb.files.times import TimeReader
from cepdb.files.unclear import NANOSECONDS
from cepdb.offline.feed import ColumnFeed, geoms_of, points_at, spelled
from cepdb.space import Geom, Space
from cepdb.space.arrays import Indices, Shapes
from cepdb.space.geom import givens_of
from cepdb.store.public.records import Event

_ROWS_THAT_DECIDE = 100
_OPTION = re.compile(r"(?<![\w'])--([a-z-]+)(?: ((?!and\b|or\b)\w[\w,-]*(?<!,)))?")
_FLAGS = {
    "plane": "plane=True",
    "day-first": "day_first=True",
    "month-first": "day_first=False",
    "year-first": "year_first=True",
}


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
    name, value = option.groups()
    return _FLAGS.get(name) or name.replace("-", "_") + (f"={value!r}" if value else "=")


def table_of(data: Any, origin: Origin) -> Table | None:
    """The table, if that is what the data is."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        return PandasTable(origin, data)
    if hasattr(data, "__arrow_c_stream__"):
        arrow = extras.library("pyarrow", "reading Arrow data")
        return ArrowTable(origin, arrow.RecordBatchReader.from_stream(data).read_all())
    return None


class TableFeed(ColumnFeed):
    def __init__(self, table: Table, space: Space, default_type: str | None) -> None:
        self._table, self._space, self._origin = table, space, table.origin
        options = table.origin.options
        first: dict[str, Any] = {}
        for row in reversed(table.rows(slice(_ROWS_THAT_DECIDE))):
            first |= row
        fields = columns.flattened(first)
        self._nested = tuple(name for name in fields if name not in first)
        names = (*(name for name in table.names if name in fields or name not in first), *self._nested)
        layouts = Layouts(self._origin)
        try:
            layout = layouts.of(names, fields, self._nested)
            if not layout.time and table.length:
                raise ValueError(layouts.no_time(names, layout))
        except ValueError as error:
            raise self._origin.error(None, str(error)) from None
        self._shapes = None if options.lon_column or (options.geometry_column and layout.geometry) else table.shapes()
        if self._shapes is None:
            layouts.check_options()
        self.times = self._times(layout.time) if table.length else np.empty(0, np.int64)
        self.types = self._types(layout.type, options.type or default_type)
        self._impossible = Tally(self._origin)
        self._located = 0
        self._position = layout.position and (self._axis(layout.position[0]), self._axis(layout.position[1]))
        if self._shapes is None and layout.geometry and not options.lon_column:
            self._shapes = self._parsed(layout.geometry)

    def attribute(self, name: str, rows: Indices) -> list[Any]:
        column = spelled(name, self._table.names)
        return [None] * len(rows) if column is None else self._table.column(column).values(rows)

    def geoms(self, rows: Indices) -> Sequence[Geom | None]:
        geoms = self._geoms(rows, self._impossible)
        self._located += len(geoms) - geoms.count(None)
        return geoms

    def rows(self, rows: Indices) -> Sequence[Event]:
        times = map(to_datetime, self.times[rows].tolist())
        shapes = givens_of(self._geoms(rows, Tally(self._origin)))
        return list(map(Event, self.types[rows], times, self._table.rows(rows), shapes))

    def names(self, rows: Indices) -> Sequence[str]:
        return self._table.names

    def conclude(self) -> None:
        """Note what was wrong with the rows, once all have been fed."""
        self._impossible.report_impossible(self._located)

    def _column(self, name: str) -> Column:
        if name not in self._nested:
            return self._table.column(name)
        outer = next(column for column in self._table.names if name.startswith(f"{column}."))
        values = (columns.flattened({outer: value}).get(name) for value in self._table.column(outer).values())
        return Column(np.fromiter(values, object, self._table.length))

    def _times(self, names: tuple[str, ...]) -> NDArray[np.int64]:
        found = [self._column(name) for name in names]
        if len(found) == 1 and (counted := self._counted(found[0].array)) is not None:
            return counted
        parts = [column.values() for column in found]
        values = parts[0] if len(parts) == 1 else [None if None in pair else pair for pair in zip(*parts, strict=True)]
        reader = TimeReader(self._origin.options, self._origin.note, lambda: values)
        times = []
        try:
            for value in values:
                if value is None:
                    raise ValueError(f"the time is missing from {columns.listed(names)}")
                times.append(to_micros(reader.read(value)))
        except ValueError as error:
            raise self._origin.error(len(times) + 1, str(error)) from None
        return np.array(times, np.int64)

    def _counted(self, array: NDArray[Any]) -> NDArray[np.int64] | None:
        """Times that need no reading one by one: NumPy's own, and whole numbers in one unit."""
        if array.dtype.kind == "M" and not np.isnat(array).any():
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

    def _types(self, column: str | None, fixed: str | None) -> NDArray[Any]:
        if column is None:
            if fixed is None and self._table.length:
                raise self._origin.error(None, "no column holds the type. Use --type NAME, or --type-column NAME")
            return np.full(self._table.length, fixed, dtype=object)
        values = self._column(column).values()
        kinds: dict[Any, str] = {}
        for row, value in enumerate(values, 1):
            try:
                if isinstance(value, dict | list) or value not in kinds:
                    kinds[value] = type_in(value, column)
            except ValueError as error:
                raise self._origin.error(row, str(error)) from None
        return np.fromiter(map(kinds.__getitem__, values), object, len(values))

    def _axis(self, axis: Axis) -> NDArray[Any]:
        """Its numbers, or else its cells."""
        column = self._column(axis.column)
        if axis.is_signed and column.array.dtype.kind in "fiu":
            return column.array if column.array.dtype == np.float64 else np.array(column.values(), np.float64)
        names = [name for name in (axis.column, axis.hemisphere_column) if name]
        rows = zip(*(self._column(name).values() for name in names), strict=True)
        return np.fromiter((axis.cell(dict(zip(names, row, strict=True))) for row in rows), object)

    def _parsed(self, name: str) -> Shapes:
        shapes = np.full(self._table.length, None, dtype=object)
        for row, value in enumerate(self._column(name).array):
            try:
                shapes[row] = None if value is None else geometry.parse(value, self._origin.options.plane)
            except ValueError as error:
                self._impossible.add(row + 1, str(error))
        return shapes

    def _geoms(self, rows: Indices, impossible: Tally) -> list[Geom | None]:
        if self._shapes is None:
            return self._points(rows, impossible)
        shapes = self._shapes[rows]
        geoms = geoms_of(shapes, self._space)
        for index in [index for index, geom in enumerate(geoms) if geom is None] if None in geoms else ():
            if shapes[index] is None:
                geoms[index] = self._points(rows[index : index + 1], impossible)[0]
            elif not shapes[index].is_empty and np.isfinite(shapes[index].bounds).any():
                impossible.add(rows[index] + 1, shapely.to_wkt(shapes[index])[:60])
        return geoms

    def _points(self, rows: Indices, impossible: Tally) -> list[Geom | None]:
        if self._position is None:
            return [None] * len(rows)
        xs, ys = (axis[rows] for axis in self._position)
        are_numbers = xs.dtype == ys.dtype == np.float64
        points: list[Geom | None] = points_at(xs, ys, self._space) if are_numbers else [None] * len(rows)
        for index in [index for index, point in enumerate(points) if point is None] if None in points else ():
            x, y = (None if value != value else value for value in (xs[index], ys[index]))
            try:
                points[index] = None if x is y is None else geometry.point(x, y, self._origin.options.plane)
            except ValueError as error:
                impossible.add(rows[index] + 1, str(error))
        return points
