"""The events in a window, as arrays that grow at one end and shrink at the other."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]


class Table:
    """It keeps room to grow, so that a batch costs what it adds and not the whole window."""

    def __init__(self) -> None:
        self._arrays: dict[str, NDArray[Any]] = {}
        self._start = self._end = 0

    def __len__(self) -> int:
        return self._end - self._start

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._arrays[name][self._start : self._end]

    @property
    def is_begun(self) -> bool:
        return bool(self._arrays)

    def append(self, rows: Arrays) -> None:
        count, arrays = len(next(iter(rows.values()))), self._arrays
        if not all(
            name in arrays and self._end + count <= len(arrays[name]) and np.can_cast(new.dtype, arrays[name].dtype)
            for name, new in rows.items()
        ):
            for name, new in rows.items():
                kept = self[name] if name in arrays else new[:0]
                arrays[name] = np.empty(3 * len(kept) + count, np.result_type(kept, new))
                arrays[name][: len(kept)] = kept
            self._start, self._end = 0, len(self)
        for name, new in rows.items():
            arrays[name][self._end : self._end + count] = new
        self._end += count

    def drop_first(self, count: int) -> None:
        self._start += count
