"""Rows that the server has gathered into an array for each column.

Row by row, the driver makes a Python object of every value, which costs as much as detection does. An array of numbers,
times or points is read by NumPy as it lies. Whatever is unusual gives None, and is left to a cursor.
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
"""No value is gathered beyond this length, since an array holds only 1 GB."""
_LETTERS: dict[Kind, str] = {"integer": "i", "timestamp": "i", "timestamptz": "i", "float32": "f", "float64": "f"}


def gathering(value: str, kind: Kind, type_name: str) -> str | None:
    """SQL for what is put in a column's array."""
    if kind in SPATIAL:
        return f"substr({value}::bytea, 1, {_CUT})"
    if type_name in ("text", "varchar", "bpchar", "uuid"):
        return f"left({value}, {_CUT})"
    return None if kind == "object" else value


def cells_in(array: bytes, kind: Kind, load: Callable[[bytes], Sequence[Any]]) -> Cells | None:
    """`load` is the driver's way to read the array."""
    _, has_nulls, _, length, _ = _HEADER.unpack_from(array)
    step, rest = divmod(len(array) - _HEADER.size, length)
    if has_nulls or rest or kind in ("bool", "object"):
        cells = cells_of(kind, values := load(array))
        is_cut = kind == "object" and max(map(len, filter(None, values)), default=0) == _CUT
        return None if is_cut or isinstance(cells, list) else cells
    elements = np.frombuffer(array, np.uint8, offset=_HEADER.size).reshape(length, step)
    if kind in SPATIAL:
        return points_in(elements[:, 4:], 0)  # Each element begins with its length.
    numbers = elements[:, 4:].view(f">{_LETTERS[kind]}{step - 4}")[:, 0]
    if kind in ("timestamp", "timestamptz"):
        return times_of(kind, numbers.astype(np.int64))
    return Column(numbers.astype(np.int64 if kind == "integer" else kind))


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
