"""The distance join of a whole batch of points, on a sorted NumPy grid."""

from typing import TYPE_CHECKING

import numpy as np

from cepdb.space.arrays import Floats, Indices

if TYPE_CHECKING:
    from cepdb.space.base import Space

_BITS = 20
"""A cell's number is its layer, its row and its column, in this many bits each."""
_CELLS = (1 << _BITS) - 4


def pairs_near(
    space: "Space", metres: float, probes: Floats, points: Floats, duration: float, most: int
) -> tuple[Indices, Indices] | None:
    """Each (i, j) for which point j is within `metres` of probe i and at most `duration` before it, and some others.

    Both arrays hold rows of x, y and time. The result is None if more than `most` pairs would have to be looked at.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        boxes, owners = space.reaches(np.tile(probes[:, :2], 2), metres)
        times = probes[owners, 2]
        lows, highs = np.column_stack([boxes[:, :2], times - duration]), np.column_stack([boxes[:, 2:], times])
        origin = points.min(axis=0)
        # A search spans at most two rows and two layers, and in each of those a run of narrow columns.
        sizes = np.maximum((points.max(axis=0) - origin) / _CELLS, 1.01 * (highs - lows).max(axis=0) * (0, 1, 1)) + 1e-9
    if not np.isfinite(sizes).all():
        return None

    def cells(corners: Floats) -> Indices:
        clipped: Floats = np.clip((corners - origin) / sizes, 0, _CELLS)
        return clipped.astype(np.int64).T

    def numbers(columns: Indices, rows: Indices, layers: Indices) -> Indices:
        return (layers << 2 * _BITS) + (rows << _BITS) + columns

    filed = numbers(*cells(points))
    by_cell = np.argsort(filed)
    filed = filed[by_cell]
    by_corner = np.argsort(numbers(*cells(lows)))  # Searches that go in order are several times as fast.
    (wests, souths, earliest), (easts, norths, latest) = cells(lows[by_corner]), cells(highs[by_corner])
    starts, counts = [], []
    for rows, layers in ((souths + up, earliest + on) for up in (0, 1) for on in (0, 1)):
        starts.append(np.searchsorted(filed, numbers(wests, rows, layers)))
        ends = np.searchsorted(filed, numbers(easts, rows, layers), "right")
        counts.append((ends - starts[-1]) * ((rows <= norths) & (layers <= latest)))
    start, count = np.concatenate(starts), np.concatenate(counts)
    if (total := count.sum()) > most:
        return None
    box = np.repeat(np.tile(by_corner, 4), count)
    point = by_cell[np.arange(total) + np.repeat(start - (np.cumsum(count) - count), count)]
    inside = np.ones(total, bool)
    for axis in range(3):
        values = points[point, axis]
        inside &= (lows[box, axis] <= values) & (values <= highs[box, axis])
    return owners[box[inside]], point[inside]
