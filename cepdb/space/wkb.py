"""Well-known binary. Points, which are nearly all that there is, never pass through Shapely."""

import struct
from collections.abc import Sequence
from functools import partial
from itertools import starmap
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from cepdb.space.geom import Collection, Geom, Point, given_of
from cepdb.space.points import Points

# GEOS reads nested collections by recursion, and kills the process when its stack runs out.
DEEPEST_NESTING = 100

_POINT, _LINE, _POLYGON, _MULTIPOINT, _COLLECTION = 1, 2, 3, 4, 7
_HAS_Z, _HAS_M, _HAS_SRID = 0x80000000, 0x40000000, 0x20000000
_PLAIN_POINT = struct.Struct("<BIdd")
_SRID_POINT = struct.Struct("<BIIdd")
_PLAIN_MULTIPOINT = struct.Struct("<BII")
_SRID_MULTIPOINT = struct.Struct("<BIII")
_pack_member = partial(_PLAIN_POINT.pack, 1, _POINT)
_POINT_LAYOUTS = {
    _POINT | _HAS_SRID: np.dtype([("order", "u1"), ("type", "<u4"), ("srid", "<u4"), ("x", "<f8"), ("y", "<f8")]),
    _POINT: np.dtype([("order", "u1"), ("type", "<u4"), ("x", "<f8"), ("y", "<f8")]),
}


def read_points(blobs: Sequence[bytes | None], limits: Point) -> tuple[Points, list[int]]:
    """The little-endian 2D points whose size is within `limits`, and the positions of the blobs left unread."""
    present: Sequence[Any] = blobs if all(blobs) else [blob or b"" for blob in blobs]
    sizes = np.fromiter(map(len, present), np.intp, len(present))
    points = Points(*np.full((2, len(present)), np.nan))
    for kind, layout in _POINT_LAYOUTS.items():
        positions = np.flatnonzero(sizes == layout.itemsize)
        if not len(positions):
            continue
        fitting = present if len(positions) == len(present) else [present[position] for position in positions.tolist()]
        rows = np.frombuffer(b"".join(fitting), layout)
        xs, ys = rows["x"], rows["y"]
        good = (rows["order"] == 1) & (rows["type"] == kind) & (np.abs(xs) <= limits[0]) & (np.abs(ys) <= limits[1])
        if np.count_nonzero(good) == len(present):
            return Points(xs.copy(), ys.copy()), []
        points.xs[positions[good]], points.ys[positions[good]] = xs[good], ys[good]
    return points, np.flatnonzero((sizes > 0) & np.isnan(points.xs)).tolist()


def read_any(blobs: Sequence[bytes | None]) -> list[BaseGeometry | None]:
    """Shapely geometries, with None for each blob that it cannot read."""
    safe = np.array([bytes(blob) if blob and _shallow(blob) else None for blob in blobs], object)
    try:
        with np.errstate(invalid="ignore"):
            return list(shapely.from_wkb(safe, on_invalid="ignore"))
    except NotImplementedError:  # One curve fails the whole call.
        return [None] if len(blobs) == 1 else [read_any([blob])[0] for blob in blobs]


def _shallow(blob: bytes) -> bool:
    """Whether a blob is surely within DEEPEST_NESTING, found by stepping from one header to the next."""
    if len(blob) <= DEEPEST_NESTING * _PLAIN_MULTIPOINT.size:
        return True
    offset, members_left = 0, [1]
    try:
        while 0 < len(members_left) <= DEEPEST_NESTING:
            if not members_left[-1]:
                members_left.pop()
                continue
            members_left[-1] -= 1
            number = {0: ">I", 1: "<I"}[blob[offset]]
            (code,) = struct.unpack_from(number, blob, offset + 1)
            iso, kind = divmod(code & 0xFFFF, 1000)
            vertex = 8 * (2 + bool(code & _HAS_Z or iso in (1, 3)) + bool(code & _HAS_M or iso in (2, 3)))
            offset += 9 if code & _HAS_SRID else 5
            (count,) = struct.unpack_from(number, blob, offset)
            offset += vertex if kind == _POINT else 4
            if kind == _LINE:
                offset += count * vertex
            elif kind == _POLYGON:
                for _ in range(count):
                    offset += 4 + struct.unpack_from(number, blob, offset)[0] * vertex
            elif _MULTIPOINT <= kind <= _COLLECTION:
                members_left.append(count)
            elif kind != _POINT:
                return False
    except (LookupError, struct.error):
        return False
    return not members_left


def write(geom: Geom, srid: int) -> bytes:
    """Little-endian EWKB. SRID 0 is left out, as PostGIS does."""
    if isinstance(geom, tuple):
        return _SRID_POINT.pack(1, _POINT | _HAS_SRID, srid, *geom) if srid else _PLAIN_POINT.pack(1, _POINT, *geom)
    if isinstance(geom, Collection) and {*map(type, members := geom.members)} == {tuple}:
        points = b"".join(starmap(_pack_member, members))  # type: ignore[arg-type]
        if not srid:
            return _PLAIN_MULTIPOINT.pack(1, _MULTIPOINT, len(members)) + points
        return _SRID_MULTIPOINT.pack(1, _MULTIPOINT | _HAS_SRID, srid, len(members)) + points
    return shapely.to_wkb(shapely.set_srid(given_of(geom), srid), byte_order=1, include_srid=True)
