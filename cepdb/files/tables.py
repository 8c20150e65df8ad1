"""Data that is already in typed columns: a pandas frame, or what Arrow holds."""

import math
import re
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, date, time, timedelta
from decimal import Decimal
from functools import cache
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cepdb.files import attributes, columns, geometry
from cepdb.files.kinds import Kinds
from cepdb.files.source import Origin, Record
from cepdb.space.arrays import Indices, Shapes

_AS_THEY_ARE = {str, int, bool, type(None)}
_READING_FAULTS = (ValueError, TypeError, ArithmeticError, NotImplementedError)


class Column(NamedTuple):
    array: NDArray[Any]  # Booleans, numbers, times, or objects.
    is_utc: bool = False  # Whether its times are known to be UTC.

    def plain(self, rows: Indices) -> NDArray[Any] | list[Any]:
        """The same values, but left in an array if they are booleans or numbers. NaN then stands for None."""
        if self.array.dtype.kind in "biu":
            return self.array[rows]
        if self.array.dtype == np.float64:
            return np.where(np.isinf(array := self.array[rows]), np.nan, array)
        return self.values(rows)

    def values(self, rows: Indices | slice = slice(None)) -> list[Any]:
        """As JSON would hold them, with None for what is missing."""
        array = self.array[rows]
        if array.dtype.kind == "M":
            offset = "+00:00" if self.is_utc else ""
            texts = np.datetime_as_string(array.astype("datetime64[us]")).tolist()
            return [None if t == "NaT" else t.removesuffix(".000000") + offset for t in texts]
        if array.dtype.kind == "m":
            array = array / np.timedelta64(1, "s")
        if array.dtype.kind == "f":
            # A narrow float keeps the digits that it prints with: 0.1 would otherwise exceed 0.1.
            array = array if array.itemsize == 8 else array.astype(str).astype(float)
            array = array if (finite := np.isfinite(array)).all() else np.where(finite, array, np.array(None))
        elif array.dtype.kind not in "biu" and not set(map(type, array)) <= _AS_THEY_ARE:
            return list(map(_plain, array))
        return array.tolist()  # type: ignore[no-any-return]


def from_arrow(array: Any) -> Column:
    """An Arrow array that NumPy has no type for."""
    values, kind = array.to_pylist(maps_as_pydicts="lossy"), str(array.type)
    if "float" in kind or "interval" in kind:  # Arrow calls 64 bits a double.
        values = [_restored(value, array.type) for value in values]
    return Column(np.fromiter(values, "m8[us]" if kind.endswith("interval") else object, len(values)))


def _restored(value: Any, kind: Any) -> Any:
    """What Python's form of an Arrow value loses: that a float is narrow, and that three numbers are an interval."""
    if type(value) is dict:
        return {k: _restored(v, getattr(kind, "item_type", None) or kind[k].type) for k, v in value.items()}
    if type(value) is list:
        return [_restored(member, kind.value_type) for member in value]
    if isinstance(value, tuple):  # As PostgreSQL counts an interval's seconds: a month has 30 days, a year 365.25.
        return timedelta(30 * value[0] + 5.25 * int(value[0] / 12) + value[1], microseconds=value[2] / 1000)
    return np.float32(value) if type(value) is float and str(kind) == "float" else value


def _plain(value: Any) -> Any:
    match value:
        case np.generic():
            return Column(np.array([value])).values()[0] if value.dtype.kind in "fMm" else _plain(value.item())
        case None | str() | int():
            return value
        case float() | Decimal():
            is_whole = isinstance(value, Decimal) and value.is_finite() and value == value.to_integral_value()
            return int(value) if is_whole else float(value) if math.isfinite(value) else None
        case dict():
            return {str(name): _plain(member) for name, member in value.items()}
        case list() | tuple() | np.ndarray():
            return list(map(_plain, value))
        case _ if type(value).__name__ in ("NaTType", "NAType"):  # Of pandas, which may not be installed.
            return None
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case bytes():
            return value.hex()
    return str(value)  # For a geometry, that is its WKT.


class Table(ABC):
    names: tuple[str, ...]  # Of the columns that are attributes.
    length: int

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.column, self._raw = cache(self._column), cache(self._as_written)
        self.kinds = Kinds(origin, lambda name: self._raw(name).values())

    def _as_written(self, name: str) -> Column:
        """One of `names`, or a member of the objects in one, such as `position.lat`."""
        if name not in self.names:
            outer = next(column for column in self.names if name.startswith(f"{column}."))
            values = (columns.flattened({outer: value}).get(name) for value in self._raw(outer).values())
            return Column(np.fromiter(values, object, self.length))
        with self.origin.refusing(None, f"the column {name!r} cannot be read: ", _READING_FAULTS):
            return self._read(name)

    def _column(self, name: str) -> Column:
        """The same, with its times as rules read them."""
        if (kind := (column := self._raw(name)).array.dtype.kind) == "M" and self.origin.options.timezone is UTC:
            return Column(column.array, is_utc=True)
        may_spell_times = kind in "OM" and not column.is_utc
        is_typed = columns.given_type(self.origin.options, name)
        if not (is_typed or (may_spell_times and self.kinds.reader(name, map(_plain, column.array)))):
            return column
        return Column(np.fromiter(self.kinds.column(name, range(1, self.length + 1), column.values()), object))

    @abstractmethod
    def _read(self, name: str) -> Column: ...

    @abstractmethod
    def shapes(self) -> Shapes | None:
        """Its own geometries, if it has any, in longitude and latitude unless it is a floor plan."""

    def distinct(self, name: str) -> tuple[Indices, list[Any]]:
        """A column's values as they first come, and each row's position among them. Lists and objects count as None."""
        values, codes = self.column(name).values(), defaultdict[Any, int](count().__next__)
        if not set(map(type, values)) <= _AS_THEY_ARE:
            values = [None if type(value) in (dict, list) else value for value in values]
        return np.fromiter(map(codes.__getitem__, values), np.intp, len(values)), list(codes)

    def rows(self, rows: Indices | slice, is_raw: bool = False) -> list[dict[str, Any]]:
        """The attributes of some rows."""
        found = {name: self._raw(name) if is_raw else self.column(name) for name in self.names}
        self.origin.durations.update(name for name in found if found[name].array.dtype.kind == "m")
        values = [column.values(rows) for column in found.values()]
        return attributes.rows(self.names, values, len(np.empty(self.length, bool)[rows]))

    def records(self, first_line: int = 1) -> Iterator[Record]:
        """As a format gives them, with their times as they are written."""
        shapes, rows = self.shapes(), self.rows(slice(None), is_raw=True)
        return zip(count(first_line), repeat(self.names), rows, repeat(None) if shapes is None else shapes)

    def _unique(self, names: Sequence[str]) -> tuple[str, ...]:
        if repeated := Counter(names) - Counter(set(names)):
            raise self.origin.error(None, f"two columns are named {columns.listed(list(repeated))}. Rename one")
        return tuple(names)


class PandasTable(Table):
    """A DataFrame or a GeoDataFrame. An index that has a name, or holds times, is a column too."""

    def __init__(self, origin: Origin, frame: Any) -> None:
        super().__init__(origin)
        self.length = len(frame)
        series = [(str(name), column) for name, column in frame.items()]
        for level, name in enumerate(frame.index.names):
            values = frame.index.get_level_values(level)
            name = "time" if name is None and values.dtype.kind == "M" else name
            if name is not None and name not in frame.columns:
                series.append((str(name), values.to_series()))
        self._unique([name for name, _ in series])
        self._series: dict[Any, Any] = dict(series)
        # GeoPandas says which of several geometries is the active one. Plain pandas may hold one too.
        shaped = [name for name, column in series if column.dtype.name == "geometry"]
        given = columns.named(self._series, origin.options.geometry_column or "")
        wanted = (given, getattr(frame, "active_geometry_name", None), *shaped)
        self._geometry = self._series.pop(next(filter(shaped.__contains__, wanted), None), None)
        self.names = tuple(self._series)

    def _read(self, name: str) -> Column:
        series = self._series[name]
        if getattr(series.dtype, "tz", None):
            return Column(series.dt.tz_convert("UTC").dt.tz_localize(None).to_numpy(), is_utc=True)
        if isinstance(series.dtype, np.dtype) and series.dtype.kind != "O":
            return Column(series.to_numpy())
        if series.dtype.kind == "f":
            return Column(series.to_numpy(series.dtype.numpy_dtype, na_value=np.nan))
        if re.search("^(struct|map|month)|list<", str(getattr(series.dtype, "pyarrow_dtype", ""))):
            return from_arrow(series.array.__arrow_array__())
        objects = series.astype(object).to_numpy(copy=True)
        objects[series.isna().to_numpy()] = None
        return Column(objects)

    def distinct(self, name: str) -> tuple[Indices, list[Any]]:
        series = self._series.get(name)
        if series is None or series.dtype.name not in ("str", "string") or series.hasnans:
            return super().distinct(name)
        codes, texts = series.factorize()  # It makes no Python object for each row.
        return codes, texts.tolist()

    def shapes(self) -> Shapes | None:
        if self._geometry is None:
            return None
        shapes = self._geometry.array
        return geometry.transformed(self.origin, np.asarray(shapes), shapes.crs and shapes.crs.to_wkt())
