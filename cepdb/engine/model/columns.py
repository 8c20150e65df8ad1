"""One value for each event of a batch, in whichever form its reader had at hand."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cepdb.space.arrays import Indices


@dataclass(frozen=True, slots=True)
class Coded:
    """A column of few values, such as types or text keys: that of row i is `values[codes[i]]`."""

    codes: NDArray[np.integer[Any]]
    values: Sequence[Any]


Column: TypeAlias = Sequence[Any] | NDArray[Any] | Coded
"""A list holds values as JSON gives them, with None for NULL, and so does an array of objects. Any other array holds
integers, booleans or float64, in which NaN is NULL."""
Rows: TypeAlias = Indices | list[int]


def taken(column: Column, rows: Rows) -> Column:
    if isinstance(column, Coded):
        return Coded(column.codes[rows], column.values)
    if isinstance(column, np.ndarray):
        return column[rows]
    positions = rows if isinstance(rows, list) else rows.tolist()
    return list(itemgetter(*positions)(column)) if len(positions) > 1 else [column[row] for row in positions]


def listed(column: Column) -> Sequence[Any]:
    """As the values that tokens hold."""
    if type(column) is list:
        return column
    if isinstance(column, Coded):
        return list(map(column.values.__getitem__, column.codes.tolist()))
    if not isinstance(column, np.ndarray):
        return column
    values: list[Any] = column.tolist()
    if column.dtype.kind == "f":
        for row in np.flatnonzero(np.isnan(column)).tolist():
            values[row] = None
    return values


def value_at(column: Column, row: int) -> Any:
    if isinstance(column, Coded):
        return column.values[column.codes[row]]
    if not isinstance(column, np.ndarray):
        return column[row]
    value = column.item(row)
    return None if value != value else value


def coded(column: Column) -> Coded:
    """Of a column whose values can be hashed."""
    if isinstance(column, Coded):
        return column
    codes: dict[str, int] = defaultdict(count().__next__)
    return Coded(np.fromiter(map(codes.__getitem__, column), np.intp, len(column)), list(codes))


def concatenated(columns: Sequence[Column]) -> Column:
    arrays = [column for column in columns if isinstance(column, np.ndarray)]
    if len(arrays) == len(columns) and len({array.dtype for array in arrays}) == 1:
        return np.concatenate(arrays)
    return list(chain.from_iterable(map(listed, columns)))


def comparable(column: Column) -> NDArray[Any]:
    """An array in which NumPy finds equal what Python does. Whole numbers, as most ids are, are much the quickest."""
    if isinstance(column, np.ndarray) and column.dtype == np.int64:
        return column
    values = listed(column)
    if set(map(type, values)) <= {int}:
        with suppress(OverflowError):
            return np.array(values, np.int64)
    return np.fromiter(values, object, len(values))
