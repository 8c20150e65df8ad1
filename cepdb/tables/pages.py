"""Rows that the server has gathered into one value for each column.

Row by row, the driver makes a Python object of every value, which costs as much as detection does. Numbers, times and
points are *joined* end to end, which costs the server least, and NumPy reads them as they lie. Joining drops a NULL, so
a column that has one goes in an *array*, as text does. Whatever is unusual gives None, and is left to a cursor.
"""

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cepdb.files.tables import Column
from cepdb.tables.pieces import SPATIAL, Cells, Kind, PlainPoints, cells_of, points_in, times_of

_HEADER = struct.Struct(">iiIii")
"""An array's dimensions, whether it has a NULL, its type, its length and its first index."""
_CUT = 200
"""No value is gathered beyond this length, since a column's values together hold only 1 GB."""
_JOINED = {
    "int2": ("int2send", ">i2"),
    "int4": ("int4send", ">i4"),
    "int8": ("int8send", ">i8"),
    "float4": ("float4send", ">f4"),
    "float8": ("float8send", ">f8"),
    "bool": ("boolsend", "?"),
    "timestamp": ("timestamp_send", ">i8"),
    "timestamptz": ("timestamptz_send", ">i8"),
}
"""For each type of a fixed width, the function that gives its bytes, and NumPy's name for those."""


class Gathering:
    """How one column is gathered: joined for as long as that works, and then in arrays."""

    def __init__(self, kind: Kind, type_name: str) -> None:
        self._kind, self._type_name = kind, type_name
        self._is_text = type_name in ("text", "varchar", "bpchar", "uuid")
        self.is_possible = kind != "object" or self._is_text
        self.is_joined = kind in SPATIAL or type_name in _JOINED

    def aggregate(self, value: str) -> str:
        """As SQL."""
        if self._kind in SPATIAL:
            ewkb = f"substr({value}::bytea, 1, {_CUT})"
            return f"string_agg({ewkb}, '')" if self.is_joined else f"array_agg({ewkb})"
        if self.is_joined:
            return f"string_agg({_JOINED[self._type_name][0]}({value}), '')"
        # The cast is for a domain, whose array has a type that the driver does not know.
        return f"array_agg(left({value}, {_CUT}))" if self._is_text else f"array_agg({value}::{self._type_name})"

    def cells(self, gathered: bytes, length: int, load: Callable[[bytes], Sequence[Any]]) -> Cells | None:
        """From the aggregate of `length` rows. `load` is the driver's way to read an array."""
        if self.is_joined:
            return self._in_steps(np.frombuffer(gathered, np.uint8), length, 0)
        _, has_nulls, *_ = _HEADER.unpack_from(gathered)
        if not (has_nulls or self._is_text):  # Each element begins with its length.
            return self._in_steps(np.frombuffer(gathered, np.uint8, offset=_HEADER.size), length, 4)
        cells = cells_of(self._kind, values := load(gathered))
        is_cut = self._is_text and max(map(len, filter(None, values)), default=0) == _CUT
        return None if is_cut or isinstance(cells, list) else cells

    def _in_steps(self, data: NDArray[np.uint8], length: int, skipped: int) -> Cells | None:
        if len(data) % length:
            return None
        elements = data.reshape(length, -1)[:, skipped:]
        if self._kind in SPATIAL:
            return points_in(elements, 0)
        form = np.dtype(_JOINED[self._type_name][1])
        if elements.shape[1] != form.itemsize:
            return None
        numbers = elements.view(form)[:, 0]
        if self._kind in ("timestamp", "timestamptz"):
            return times_of(self._kind, numbers.astype(np.int64))
        return Column(numbers.astype(np.int64 if self._kind == "integer" else self._kind))


def part(cells: Cells, rows: slice) -> Cells:
    if isinstance(cells, PlainPoints):
        return PlainPoints(cells.xs[rows], cells.ys[rows], int(np.isnan(cells.xs[rows]).sum()) if cells.nulls else 0)
    return Column(cells.array[rows], cells.is_utc) if isinstance(cells, Column) else cells[rows]


def are_whole(times: NDArray[Any]) -> bool:
    """Whether none is missing."""
    return times.dtype.kind == "i" or (times.dtype.kind == "M" and not np.isnat(times).any())


def constant(time: np.datetime64 | np.int64) -> str:
    """As SQL. A timestamp without a zone ignores the Z."""
    return f"'{time}Z'" if isinstance(time, np.datetime64) else f"'{time}'"
