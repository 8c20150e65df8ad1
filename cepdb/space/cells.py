"""The boxes that hold each of many points, found on a grid in NumPy. A tree would need a GEOS object for each point."""

from typing import Any

import numpy as np

from cepdb.space.arrays import Floats, Indices

_CELLS_FOR_EACH_BOX, _FEWEST_ACROSS = 9, 64
_ENTRIES_FOR_EACH_BOX, _FEW_ENTRIES = 32, 100_000
"""Large boxes are each filed in many cells. The grid is made coarser until there are no more entries than this."""
_TRIES_FOR_EACH_POINT = 16


class Cells:
    def __init__(self, boxes: Floats) -> None:
        """A row for each box: west, south, east and north."""
        self._boxes = boxes
        self._low, self._high = boxes[:, :2].min(axis=0).tolist(), boxes[:, 2:].max(axis=0).tolist()
        self._across = max(_FEWEST_ACROSS, int(np.sqrt(_CELLS_FOR_EACH_BOX * len(boxes))))
        while True:
            west, south, east, north = (self._cell(edges, axis % 2) for axis, edges in enumerate(boxes.T))
            heights = north - south + 1
            sizes = (east - west + 1) * heights
            if sizes.sum() <= _FEW_ENTRIES + _ENTRIES_FOR_EACH_BOX * len(boxes):
                break
            self._across //= 2
        owners, within = _spread(sizes)
        columns, rows = np.divmod(within, heights[owners])
        cells = (west[owners] + columns) * self._across + south[owners] + rows
        self._filed = owners[np.argsort(cells, kind="stable")]
        self._counts = np.bincount(cells, minlength=self._across**2)
        self._starts = np.cumsum(self._counts) - self._counts

    def holding(self, xs: Floats, ys: Floats) -> tuple[Indices, Indices] | None:
        """Each (i, j) for which box j holds point i, in order of i. None if the boxes crowd into too few cells."""
        cells = self._cell(xs, 0) * self._across + self._cell(ys, 1)
        if (counts := self._counts[cells]).sum() > _TRIES_FOR_EACH_POINT * len(xs):
            return None
        i, within = _spread(counts)
        j, xs, ys = self._filed[self._starts[cells[i]] + within], xs[i], ys[i]
        west, south, east, north = self._boxes.take(j, axis=0).T
        (holds,) = ((west <= xs) & (xs <= east) & (south <= ys) & (ys <= north)).nonzero()
        return i[holds], j[holds]

    def holding_one(self, x: float, y: float) -> list[int] | None:
        """The same for one point, without the many calls of NumPy that a batch can afford."""
        (west, south), (east, north), across = self._low, self._high, self._across
        if not (west <= x <= east and south <= y <= north):
            return []
        column, row = min(int(self._scaled(x, 0)), across - 1), min(int(self._scaled(y, 1)), across - 1)
        start, count = self._starts.item(cell := column * across + row), self._counts.item(cell)
        if count > _TRIES_FOR_EACH_POINT:
            return None
        boxes = ((j, *self._boxes[j].tolist()) for j in self._filed[start : start + count].tolist())
        return [j for j, west, south, east, north in boxes if west <= x <= east and south <= y <= north]

    def _cell(self, values: Floats, axis: int) -> Indices:
        scaled: Floats = self._scaled(np.minimum(np.maximum(values, self._low[axis]), self._high[axis]), axis)
        return np.minimum(scaled.astype(np.intp), self._across - 1)

    def _scaled(self, values: Any, axis: int) -> Any:
        """It never falls as the value rises, so a box's cells include those of its points. Halves cannot overflow."""
        low, high = self._low[axis] / 2, self._high[axis] / 2
        return (values / 2 - low) / max(high - low, 1e-9) * self._across


def _spread(counts: Indices) -> tuple[Indices, Indices]:
    """For the counts 2, 0 and 1: the owners 0, 0 and 2, and the positions 0, 1 and 0 within them."""
    owners = np.arange(len(counts)).repeat(counts)
    return owners, np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
