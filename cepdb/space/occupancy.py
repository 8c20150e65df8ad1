"""A coarse map of where any zone may be. It spares GEOS most of the short lines that meet nothing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cepdb.space.arrays import Flags, Floats, Indices

_CELLS_FOR_EACH_BOX, _MOST_ACROSS = 256, 1024


class Occupancy:
    def __init__(self, boxes: Floats) -> None:
        """A row for each box: west, south, east and north."""
        self._across = across = min(_MOST_ACROSS, int(np.sqrt(_CELLS_FOR_EACH_BOX * len(boxes))) + 128)
        self._origin = boxes[:, :2].min(axis=0)
        self._scale = across / np.maximum(boxes[:, 2:].max(axis=0) - self._origin, 1e-9)
        (west, south), (east, north) = self._cells(boxes[:, :2]), self._cells(boxes[:, 2:]) + 1
        corners = np.zeros((across + 4, across + 4), np.int32)
        for columns, rows, sign in ((west, south, 1), (east, south, -1), (west, north, -1), (east, north, 1)):
            np.add.at(corners, (columns, rows), sign)
        taken = _summed(corners) > 0
        self._before = np.pad(_summed(taken), (1, 0))
        """For each corner of a cell, how many cells to its south-west some box touches."""

    def may_meet(self, lows: Floats, highs: Floats) -> Flags:
        """False for each box that surely meets none. Each is given by its south-west and north-east corners."""
        (west, south), (east, north), before = self._cells(lows), self._cells(highs) + 1, self._before
        taken: Indices = before[east, north] - before[west, north] - before[east, south] + before[west, south]
        return taken > 0

    def _cells(self, points: Floats) -> Indices:
        """A row of columns and one of rows. A border of cells stands for all that is outside."""
        cells: Floats = np.clip((points - self._origin) * self._scale + 1, 0, self._across + 2)
        return cells.astype(np.intp).T


def _summed(cells: NDArray[Any]) -> NDArray[Any]:
    return cells.cumsum(0, np.int32).cumsum(1, np.int32)
