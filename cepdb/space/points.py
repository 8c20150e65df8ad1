"""The positions of a batch of events, as two arrays."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from cepdb.space.arrays import Floats, Indices
from cepdb.space.geom import Geom


@dataclass(frozen=True, slots=True)
class Points:
    """An x that is NaN means no position. Every other point must be in range, as `Space.points` makes sure."""

    xs: Floats
    ys: Floats

    def __len__(self) -> int:
        return len(self.xs)

    def __getitem__(self, row: int) -> Geom | None:
        x = self.xs.item(row)
        return None if x != x else (x, self.ys.item(row))

    def take(self, rows: Indices | list[int]) -> Points:
        return Points(self.xs[rows], self.ys[rows])

    def listed(self) -> list[Geom | None]:
        points: list[Geom | None] = list(zip(self.xs.tolist(), self.ys.tolist(), strict=True))
        for row in np.isnan(self.xs).nonzero()[0].tolist():
            points[row] = None
        return points
