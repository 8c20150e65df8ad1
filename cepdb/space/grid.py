"""A growing index for distance joins. It is called for each event, so it is plain Python with few steps."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from math import floor
from typing import Generic, TypeAlias, TypeVar

from cepdb.space.base import Space
from cepdb.space.geom import Box, Geom

T = TypeVar("T")
Entry = TypeVar("Entry")
Rows: TypeAlias = dict[int, dict[int, list[Entry]]]

# Each layer of figures has cells this many times as wide as the one before.
_GROWTH = 4


class Grid(Generic[T]):
    """Items by where they are: points in bands a little taller than a search, and figures in square cells."""

    def __init__(self, space: Space, radius: float) -> None:
        self._reach = space.reach
        self._radius = radius if radius > 0 else 0.0
        # Cells of at least a metre or so keep their numbers finite.
        self._size = 3 * space.reach((0, 0, 0, 0), min(max(self._radius, 1.0), 1e300))[0][3]
        self._points: dict[int, list[tuple[float, T]]] = {}
        """By band of latitude, each sorted by longitude."""
        self._longitudes: dict[int, list[float]] = {}
        # By cell size. A figure is filed once, under its south-west corner, in cells at least as large as it.
        self._figures: dict[float, Rows[tuple[Box, T]]] = {}

    def add(self, geom: Geom, item: T) -> None:
        size = self._size
        if isinstance(geom, tuple):
            x, y = geom
            band = floor(y / size)
            if band not in self._points:
                self._points[band], self._longitudes[band] = [], []
            longitudes = self._longitudes[band]
            position = bisect_right(longitudes, x)
            longitudes.insert(position, x)
            self._points[band].insert(position, (y, item))
            return
        west, south, east, north = box = geom.bounds
        while size < east - west or size < north - south:
            size *= _GROWTH
        rows = self._figures.setdefault(size, {})
        rows.setdefault(floor(south / size), {}).setdefault(floor(west / size), []).append((box, item))

    def around(self, geom: Geom) -> list[T]:
        """Every item within the radius, once, and perhaps some that are a little further."""
        boxes = self._reach(geom + geom if isinstance(geom, tuple) else geom.bounds, self._radius)
        found, size, bands = [], self._size, self._longitudes
        for west, south, east, north in boxes:
            for band in (
                bands if north - south > size * len(bands) else range(floor(south / size), floor(north / size) + 1)
            ):
                if longitudes := bands.get(band):
                    for y, item in self._points[band][bisect_left(longitudes, west) : bisect_right(longitudes, east)]:
                        if south <= y <= north:
                            found.append(item)
        if self._figures:
            found += self._figures_in(boxes)
        return found

    def _figures_in(self, boxes: list[Box]) -> Iterable[T]:
        # By identity, since a wide figure can meet the boxes on both sides of the antimeridian.
        found: dict[int, T] = {}
        for west, south, east, north in boxes:
            for size, rows in self._figures.items():
                for cell in _cells(rows, size, west - size, south - size, east, north):
                    for entry in cell:
                        box, item = entry
                        if box[0] <= east and box[2] >= west and box[1] <= north and box[3] >= south:
                            found[id(entry)] = item
        return found.values()


def _cells(rows: Rows[Entry], size: float, west: float, south: float, east: float, north: float) -> list[list[Entry]]:
    """The occupied cells that meet a box, and perhaps others."""
    cells: list[list[Entry]] = []
    # Near a pole, or round a large figure, a box covers more cells than are occupied.
    for number in rows if north - south > size * len(rows) else range(floor(south / size), floor(north / size) + 1):
        row = rows.get(number)
        if row is None:
            continue
        if east - west > size * len(row):
            cells += row.values()
            continue
        for column in range(floor(west / size), floor(east / size) + 1):
            if column in row:
                cells.append(row[column])
    return cells
