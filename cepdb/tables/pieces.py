"""Some rows of a result, as typed columns."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, repeat
from typing import Any, Literal, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from cepdb.files import columns, geometry, tables
from cepdb.files.source import Origin, Record
from cepdb.space import redraw, wkb
from cepdb.space.arrays import Shapes
from cepdb.store.connection import POSTGRES_EPOCH

Kind = Literal["integer", "float32", "float64", "bool", "timestamp", "timestamptz", "geometry", "geography", "object"]
SPATIAL = ("geometry", "geography")

_NO_TIME = np.iinfo(np.int64).min
_YEARS = np.array(["0001-01-01", "10000-01-01"], "datetime64[us]").view(np.int64) - POSTGRES_EPOCH
_POINT_HEADERS = {25: bytes.fromhex("0101000020e6100000"), 21: bytes.fromhex("0101000000")}
"""By the length of its EWKB, how a point begins that has the SRID 4326, or none."""


class PlainPoints(NamedTuple):
    """A geometry column that needs no Shapely object for each row, which would cost as much as detection does."""

    xs: NDArray[np.float64]
    ys: NDArray[np.float64]
    nulls: int


Cells = tables.Column | PlainPoints | list[bytes | None]
"""One column. Other geometries than plain points are EWKB."""


def cells_of(kind: Kind, values: Sequence[Any]) -> Cells:
    """From what the driver gives, where a time is PostgreSQL's own integer."""
    if kind in SPATIAL:
        return _plain_points(values) or list(values)
    if kind in ("timestamp", "timestamptz"):
        if (times := _integers(values)) is None:
            times = np.array([_NO_TIME if value is None else value for value in values], np.int64)
        return times_of(kind, times)
    if kind in ("float32", "float64") or (kind == "bool" and None not in values):
        return tables.Column(np.array(values, kind))
    integers = _integers(values) if kind == "integer" else None
    return tables.Column(np.fromiter(values, object, len(values)) if integers is None else integers)


def times_of(kind: Kind, times: NDArray[np.int64]) -> tables.Column:
    """From PostgreSQL's own integers."""
    times = np.where((times >= _YEARS[0]) & (times < _YEARS[1]), times + POSTGRES_EPOCH, _NO_TIME)
    return tables.Column(times.view("datetime64[us]"), is_utc=kind == "timestamptz")


def _integers(values: Sequence[Any]) -> NDArray[np.int64] | None:
    """None if one is NULL. Packing them is several times as quick as NumPy's own conversion."""
    try:
        return np.frombuffer(struct.pack(f"{len(values)}q", *values), np.int64)
    except struct.error:
        return None


def _plain_points(blobs: Sequence[bytes | None]) -> PlainPoints | None:
    size = len(next(filter(None, blobs), b""))
    if (header := _POINT_HEADERS.get(size)) is None:
        return None
    try:
        joined, nulls = b"".join(blobs), 0  # type: ignore[arg-type]
    except TypeError:
        nowhere = header + np.full(2, np.nan, "<f8").tobytes()
        joined, nulls = b"".join([blob or nowhere for blob in blobs]), blobs.count(None)
    if len(joined) != size * len(blobs):
        return None
    return points_in(np.frombuffer(joined, np.uint8).reshape(-1, size), nulls)


def points_in(blobs: NDArray[np.uint8], nulls: int) -> PlainPoints | None:
    """From EWKB cut at equal steps. Each blob says how long it is, so equal headers show that all are points."""
    header = _POINT_HEADERS.get(blobs.shape[1])
    if header is None or (blobs[:, : len(header)] != np.frombuffer(header, np.uint8)).any():
        return None
    xs, ys = blobs[:, len(header) :].view("<f8").T
    return PlainPoints(xs.astype(float), ys.astype(float), nulls)


class Piece(tables.Table):
    """It has all the result's names, but `cells` only for the columns that were fetched."""

    def __init__(self, origin: Origin, kinds: Mapping[str, Kind], cells: Mapping[str, Cells], length: int) -> None:
        super().__init__(origin)
        self.length, self._kinds, self._cells = length, kinds, cells
        spatial = [name for name, kind in kinds.items() if kind in SPATIAL]
        named = columns.named(spatial, origin.options.geometry_column or "")
        self.shaped = named or columns.usual(spatial, columns.GEOMETRY_NAMES) or next(iter(spatial), None)
        """The column that holds each row's own geometry."""
        self.names = tuple(name for name in kinds if name != self.shaped)

    def release(self) -> None:
        """Free its columns now. A table refers to itself, and a run seldom collects such garbage."""
        vars(self).clear()

    def as_written(self, name: str) -> list[Any]:
        return self._raw(name).values()

    def points(self) -> PlainPoints | None:
        cells = self._cells.get(self.shaped or "")
        return cells if isinstance(cells, PlainPoints) else None

    def shapes(self) -> Shapes | None:
        return None if self.shaped is None else self._shapes_in(self.shaped)

    def lookup_records(self) -> Iterator[Record]:
        """With each geometry under its column's name, as a watched lookup has them."""
        shapes = {name: self._shapes_in(name) for name, kind in self._kinds.items() if kind in SPATIAL}
        rows = (
            row | {name: shapes[name][n] for name in shapes}
            for n, row in enumerate(self.rows(slice(None), is_raw=True))
        )
        return zip(count(1), repeat(tuple(self._kinds)), rows, shapes[self.shaped] if self.shaped else repeat(None))

    def _read(self, name: str) -> tables.Column:
        cells = self._cells[name]
        return cells if isinstance(cells, tables.Column) else tables.Column(self._shapes_in(name))

    def _shapes_in(self, name: str) -> Shapes:
        cells, options = self._cells[name], self.origin.options
        if isinstance(cells, PlainPoints):
            return np.where(np.isnan(cells.xs), np.array(None), np.asarray(shapely.points(cells.xs, cells.ys)))
        assert isinstance(cells, list)
        shapes = np.fromiter(wkb.read_any(cells), object, len(cells))
        if shapely.is_missing(shapes).sum() > cells.count(None):
            self.origin.note(f"some values in {name!r} cannot be read and are left out. ST_CurveToLine mends a curve")
        srids, shapes = shapely.get_srid(shapes), shapely.set_srid(shapely.force_2d(shapes), 0)
        for srid in set(srids.tolist()) - {-1, 0, 4326}:
            shapes[srids == srid] = geometry.transformed(self.origin, shapes[srids == srid], f"EPSG:{srid}")
        if self._kinds[name] == "geography" and not (options.plane or options.zone_edges):
            lines = np.flatnonzero(shapely.length(shapes) > 0)
            shapes[lines] = np.fromiter(map(redraw.spherical, shapes[lines]), object, len(lines))
        return shapes
