"""The distance join of a whole batch of points, on a sorted NumPy grid."""

import numpy as np

from cepdb.space.arrays import Floats, Indices
from cepdb.space.base import Space

_BITS = 20
"""A cell's number is its layer, its row and its column, in this many bits each."""
_CELLS = (1 << _BITS) - 4
_WORTH_LAYERS = 3
"""Points that span fewer durations than this lie in one layer, which halves the searches."""


def pairs_near(
    space: Space, metres: float, probes: Floats, points: Floats, duration: float, most: int
) -> tuple[Indices, Indices] | None:
    """Each (i, j) for which point j is within `metres` of probe i and at most `duration` before it, and some others.

    Both arrays hold a row each for x, y and time. Round a pole, a pair may come twice. The result is None if more
    than `most` would have to be looked at.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        boxes, owners = space.reaches(np.tile(probes[:2], (2, 1)).T, metres)
        times = probes[2][owners]
        lows, highs = np.array([*boxes.T[:2], times - duration]), np.array([*boxes.T[2:], times])
        origin = points.min(axis=1, keepdims=True)
        # A search spans at most two rows and two layers, and in each of those a run of narrow columns.
        sizes = np.maximum(np.ptp(points, axis=1) / _CELLS, (highs - lows).max(axis=1) * (0, 1.01, 1.01)) + 1e-9
        if (lasting := np.ptp(points[2])) < _WORTH_LAYERS * sizes[2]:
            sizes[2] += lasting
    if not np.isfinite(sizes).all():
        return None

    def cells(corners: Floats) -> Indices:
        clipped: Floats = np.clip((corners - origin) / sizes[:, None], 0, _CELLS)
        return clipped.astype(np.int64)

    def numbers(columns: Indices, rows: Indices, layers: Indices) -> Indices:
        return (layers << 2 * _BITS) + (rows << _BITS) + columns

    filed = numbers(*cells(points))
    by_cell = np.argsort(filed)
    filed = filed[by_cell]
    low_cells = cells(lows)
    by_corner = np.argsort(numbers(*low_cells))  # Searches that go in order are several times as fast.
    wests, souths, earliest = low_cells.take(by_corner, axis=1)
    easts, norths, latest = cells(highs).take(by_corner, axis=1)
    found, ons = [], (0, 1) if filed[-1] >> 2 * _BITS else (0,)
    for rows, layers in ((souths + up, earliest + on) for up in (0, 1) for on in ons):
        starts = np.searchsorted(filed, numbers(wests, rows, layers))
        ends = np.searchsorted(filed, numbers(easts, rows, layers), "right")
        counts = (ends - starts) * ((rows <= norths) & (layers <= latest))
        if (most := most - (total := counts.sum())) < 0:
            return None
        box = np.repeat(by_corner, counts)
        point = by_cell[np.arange(total) + np.repeat(starts - (np.cumsum(counts) - counts), counts)]
        for axis in (2, 1, 0):
            values = points[axis][point]
            inside = np.flatnonzero((values <= highs[axis][box]) & (lows[axis][box] <= values))
            box, point = box[inside], point[inside]
        found.append((owners[box], point))
    i, j = map(np.concatenate, zip(*found, strict=True))
    return i, j
