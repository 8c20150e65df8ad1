"""Data that is already in typed columns: a pandas frame, or what Arrow holds."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from functools import cache
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from shapely.geometry.base import BaseGeometry

from cepdb.files import attributes, columns, geometry
from cepdb.files.source import Origin, Record
from cepdb.space.arrays import Indices, Shapes

_AS_THEY_ARE = {str, int, bool, type(None)}


class Column(NamedTuple):
    array: NDArray[Any]
    """Booleans, numbers, times, or objects."""
    is_utc: bool = False
    """Whether its times had a time zone."""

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
            if not (finite := np.isfinite(array)).all():
                array = array.astype(object)
                array[~finite] = None
        elif array.dtype.kind not in "biu" and not set(map(type, array)) <= _AS_THEY_ARE:
            return list(map(_plain, array))
        return array.tolist()  # type: ignore[no-any-return]


def _plain(value: Any) -> Any:
    match value:
        case None | str() | int():
            return str(value) if isinstance(value, np.str_) else value
        case np.generic():
            return Column(np.array([value])).values()[0] if value.dtype.kind in "fMm" else _plain(value.item())
        case float() | Decimal():
            is_whole = isinstance(value, Decimal) and value.is_finite() and value == value.to_integral_value()
            return int(value) if is_whole else float(value) if math.isfinite(value) else None
        case dict():
            return {str(name): _plain(member) for name, member in value.items()}
        case tuple() if type(value).__name__ == "MonthDayNano":  # Arrow's interval, counted as PostgreSQL counts it.
            years = int(value[0] / 12)
            return (365.25 * years + 30 * (value[0] - 12 * years) + value[1]) * 86_400 + value[2] / 1e9
        case list() | tuple() | np.ndarray():
            return list(map(_plain, value))
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case bytes():
            return value.hex()
        case BaseGeometry():
            return value.wkt
    return str(value)


class Table(ABC):
    names: tuple[str, ...]
    """Of the columns that are attributes."""
    length: int

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.column = cache(self._column)

    def _column(self, name: str) -> Column:
        """One of `names`, or a member of the objects in one, such as `position.lat`."""
        if name in self.names:
            return self._read(name)
        outer = next(column for column in self.names if name.startswith(f"{column}."))
        values = (columns.flattened({outer: value}).get(name) for value in self.column(outer).values())
        return Column(np.fromiter(values, object, self.length))

    @abstractmethod
    def _read(self, name: str) -> Column: ...

    @abstractmethod
    def shapes(self) -> Shapes | None:
        """Its own geometries, if it has any, in longitude and latitude unless it is a floor plan."""

    def distinct(self, name: str) -> tuple[Indices, list[Any]]:
        """A column's values in the order in which they first come, and for each row the position of its own.

        Lists and objects count as None.
        """
        values = self.column(name).values()
        codes: dict[Any, int] = defaultdict(count().__next__)
        named = (
            values
            if set(map(type, values)) <= _AS_THEY_ARE
            else [None if type(v) in (dict, list) else v for v in values]
        )
        return np.fromiter(map(codes.__getitem__, named), np.intp, len(values)), list(codes)

    def rows(self, rows: Indices | slice = slice(None)) -> list[dict[str, Any]]:
        """The attributes of some rows."""
        values = [self.column(name).values(rows) for name in self.names]
        return attributes.rows(self.names, values) if values else [{} for _ in np.arange(self.length)[rows]]

    def records(self, first_line: int = 1) -> Iterator[Record]:
        shapes = self.shapes()
        return zip(count(first_line), repeat(self.names), self.rows(), repeat(None) if shapes is None else shapes)

    def _unique(self, names: Sequence[str]) -> tuple[str, ...]:
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise self.origin.error(None, f"two columns are named {repeated!r}. Rename one")
        return tuple(names)

    def _in_lon_lat(self, shapes: Shapes, crs: str | None) -> Shapes:
        transform = geometry.to_lon_lat(self.origin, crs)
        return transform(shapes) if transform else shapes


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
        self._series = dict(series)
        # GeoPandas says which of several geometries is the active one. Plain pandas may hold one too.
        shaped = [name for name, column in series if column.dtype.name == "geometry"]
        wanted = (origin.options.geometry_column, getattr(frame, "active_geometry_name", None), *shaped)
        active = next(filter(shaped.__contains__, wanted), None)
        self._geometry = None if active is None else self._series.pop(active).array
        self.names = tuple(self._series)

    def _read(self, name: str) -> Column:
        series = self._series[name]
        if getattr(series.dtype, "tz", None):
            return Column(series.dt.tz_convert("UTC").dt.tz_localize(None).to_numpy(), is_utc=True)
        if isinstance(series.dtype, np.dtype) and series.dtype.kind != "O":
            return Column(series.to_numpy())
        if series.dtype.kind == "f":
            return Column(series.to_numpy(series.dtype.numpy_dtype, na_value=np.nan))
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
        return self._in_lon_lat(np.asarray(self._geometry), self._geometry.crs and self._geometry.crs.to_wkt())
