"""The events of a run without a database, which may be given in any order. An event's id is its row, from 1."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import shapely
from numpy.typing import NDArray

from cepdb import engine
from cepdb.engine.model.columns import listed, taken
from cepdb.space import Geom, Points, Space, wkb
from cepdb.space.arrays import Indices, Shapes
from cepdb.store.public.records import Event

PIECE = 10_000
Geoms = Points | list[Geom | None]


class Feed(ABC):
    def conclude(self) -> None:  # noqa: B027
        """Note what was wrong with the rows, once all have been fed."""

    @abstractmethod
    def span(self) -> tuple[int, int] | None:
        """The times of the first and last events, if there are any."""

    @abstractmethod
    def pieces(self, names: Collection[str], size: int = PIECE) -> Iterator[engine.Events]:
        """All the events in order of time, with at least these attributes."""

    @abstractmethod
    def events(self, ids: list[int]) -> dict[int, Event]:
        """Whole events, for the matches that list them."""

    @abstractmethod
    def attributes_by_type(self, compared: Collection[str]) -> dict[str, dict[str, bool]]:
        """Each with whether it has had a value. That is sure only for those that are `compared`."""


class ColumnFeed(Feed):
    """Events in memory. They become the engine's columns a piece at a time, and only as far as the rules read them."""

    times: NDArray[np.int64]
    """Microseconds since 1970."""
    types: engine.Coded
    """Each of its values is some event's, and none comes twice."""

    @abstractmethod
    def attribute(self, name: str, rows: Indices) -> engine.Column:
        """As a database would give it back. The name matches exactly, or else ignoring case."""

    @abstractmethod
    def geoms(self, rows: Indices) -> Geoms: ...

    @abstractmethod
    def names(self, rows: Indices) -> Collection[str]:
        """Those of the attributes that these events have."""

    def span(self) -> tuple[int, int] | None:
        return (int(self.times.min()), int(self.times.max())) if len(self.times) else None

    def attributes_by_type(self, compared: Collection[str]) -> dict[str, dict[str, bool]]:
        tested, numbers, found = {name.casefold() for name in compared}, self.types.codes, {}
        order = np.argsort(numbers.astype(np.min_scalar_type(len(self.types.values))), kind="stable")
        for kind, rows in zip(self.types.values, np.split(order, np.cumsum(np.bincount(numbers))), strict=False):
            names = [name for name in self.names(rows) if isinstance(name, str)]
            found[kind] = {name: name.casefold() not in tested or self._has_value(name, rows) for name in names}
        return found

    def _has_value(self, name: str, rows: Indices) -> bool:
        pieces = np.split(rows, range(100, len(rows), 10_000))
        return any(value is not None for piece in pieces for value in listed(self.attribute(name, piece)))

    def pieces(self, names: Collection[str], size: int = PIECE) -> Iterator[engine.Events]:
        order = np.argsort(self.times, kind="stable")
        for start in range(0, len(order), size):
            rows = order[start : start + size]
            attrs = {name: self.attribute(name, rows) for name in names}
            yield engine.Events(self.times[rows], rows + 1, 0, taken(self.types, rows), attrs, self.geoms(rows))


def spelled(name: str, names: Collection[str]) -> str | None:
    """The one that a rule means by this name."""
    wanted = name.casefold()
    return name if name in names else next((other for other in names if str(other).casefold() == wanted), None)


def plain_shapes(values: NDArray[Any]) -> Shapes:
    """In bulk, those of the values that are Shapely's or WKT and name no other coordinate system. The rest are None."""
    shapes = np.where(shapely.is_geometry(values), values, np.array(None))
    shapes[~np.isin(shapely.get_srid(shapes), (0, 4326))] = None
    others = np.flatnonzero(~shapely.is_valid_input(values))
    texts = [text if type(text) is str and text.count("(") <= wkb.DEEPEST_NESTING else None for text in values[others]]
    with np.errstate(invalid="ignore", over="ignore"), suppress(NotImplementedError):  # A curve fails them all.
        shapes[others] = shapely.from_wkt(np.array(texts, dtype=object), on_invalid="ignore")
    return shapes


def geoms_of(shapes: Shapes, space: Space) -> Geoms:
    """Shapely geometries as the engine takes them. Points, which are nearly all that there is, are taken in bulk."""
    kinds = shapely.get_type_id(shapes)
    xs, ys = np.full((2, len(shapes)), np.nan)
    points = np.flatnonzero(kinds == shapely.GeometryType.POINT)
    coordinates, owners = shapely.get_coordinates(shapes[points], return_index=True)  # An empty point has none.
    xs[points[owners]], ys[points[owners]] = coordinates.T
    if not len(others := np.flatnonzero(kinds > shapely.GeometryType.POINT)):
        return space.points(xs, ys)
    geoms = space.points(xs, ys).listed()
    for row in others.tolist():
        geoms[row] = space.from_shapely(shapes[row])
    return geoms
