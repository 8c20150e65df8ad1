"""Geometries from files: parsing, transforming, checking, and the EWKB that PostGIS reads."""

import math
import struct
from collections.abc import Callable
from typing import Any

import numpy as np
import shapely
from shapely.errors import ShapelyError
from shapely.geometry.base import BaseGeometry

from cepdb.files.source import Source, quoted

Transform = Callable[[Any], Any]

_WGS84 = 4326
_POINT = struct.Struct("<BIIdd")
_POINT_WITH_SRID = 0x20000001
# Exports and reprojections leave the edge of the world at 180.00000000000006.
_ROUNDING = 1e-9


def parse(value: Any) -> BaseGeometry:
    """The flat geometry of a GeoJSON object, WKT or hexadecimal WKB. Raises ValueError."""
    try:
        if isinstance(value, dict):
            value = shapely.geometry.shape(value)
        elif isinstance(value, str) and value.startswith(("00", "01")):
            value = shapely.from_wkb(value)
        elif not isinstance(value, BaseGeometry):
            with np.errstate(invalid="ignore", over="ignore"):
                value = shapely.from_wkt(value.removeprefix(f"SRID={_WGS84};"))
    except (ShapelyError, ValueError, TypeError, LookupError, AttributeError, OverflowError, NotImplementedError):
        raise ValueError(f"{quoted(value)} is not a geometry") from None
    flat: BaseGeometry = shapely.force_2d(value)
    return flat


def to_lon_lat(source: Source, crs: str) -> Transform | None:
    """What takes geometries from this coordinate system to WGS 84, if anything must."""
    if source.options.plane:
        return None
    import pyproj  # Slow to import, and few files need it.

    try:
        if pyproj.CRS(crs).to_2d().equals(_WGS84, ignore_axis_order=True):
            return None
        transformer = pyproj.Transformer.from_crs(crs, _WGS84, always_xy=True)
    except pyproj.exceptions.ProjError:
        cause = f"its coordinate system {quoted(crs)} cannot be turned into longitude and latitude"
        raise source.error(None, f"{cause}. For a floor plan in metres, use --plane") from None
    return lambda shapes: shapely.transform(shapes, lambda xy: np.column_stack(transformer.transform(*xy.T)))


def point_ewkb(x: Any, y: Any, plane: bool) -> bytes:
    """A point from two cells. Raises ValueError if they are impossible coordinates."""
    try:
        east = x if type(x) is float else _coordinate(x)
        north = y if type(y) is float else _coordinate(y)
    except (ValueError, OverflowError):
        east = north = math.nan
    if not (math.isfinite(east + north) if plane else -180 <= east <= 180 and -90 <= north <= 90):
        raise ValueError(f"longitude {quoted(x)}, latitude {quoted(y)}".replace("'None'", "missing"))
    return _POINT.pack(1, _POINT_WITH_SRID, 0 if plane else _WGS84, east, north)


def _coordinate(cell: Any) -> float:
    # A coordinate has no thousands, so its comma is a decimal one whatever the rest of the file does.
    return float(str(cell).replace(",", ".").replace("−", "-").removesuffix("°"))


def in_range(shape: BaseGeometry, plane: bool) -> BaseGeometry:
    """The shape, with rounding at the edge of the world put right. Raises ValueError for impossible coordinates."""
    reach = np.abs(shapely.get_coordinates(shape)).max(axis=0, initial=0)
    if not np.isfinite(reach).all():
        raise ValueError("a coordinate is not a number")
    limit = np.array([180.0, 90.0])
    if plane or (reach <= limit).all():
        return shape
    if (reach > limit + _ROUNDING).any():
        raise ValueError("coordinates beyond longitude ±180 or latitude ±90 (for a floor plan, use --plane)")
    return shapely.transform(shape, lambda xy: np.clip(xy, -limit, limit))


def unwrapped(shape: BaseGeometry) -> BaseGeometry:
    """A polygon that crosses the antimeridian, in longitudes from 0 to 360, where its edges are plain lines."""
    if shape.bounds[2] - shape.bounds[0] <= 180:
        return shape
    spans = (
        np.abs(np.diff(shapely.get_coordinates(ring)[:, 0])) for ring in shapely.get_rings(shapely.get_parts(shape))
    )
    if not any(((span > 180) & (span < 360)).any() for span in spans):
        return shape
    return shapely.transform(shape, lambda xy: xy + np.outer(xy[:, 0] < 0, [360, 0]))


def wrapped(shape: BaseGeometry) -> BaseGeometry:
    """The reverse of `unwrapped`."""
    return shapely.transform(shape, lambda xy: xy - np.outer(xy[:, 0] > 180, [360, 0]))


def ewkb(value: Any, plane: bool) -> bytes | None:
    """Any geometry that `parse` reads, or None for an empty one. Raises ValueError."""
    if isinstance(value, dict) and value.get("type") == "Point":  # The usual case, without the cost of Shapely.
        match value.get("coordinates"):
            case [x, y, *_]:
                return point_ewkb(x, y, plane)
    shape = in_range(parse(value), plane)
    if shape.is_empty:
        return None
    return shapely.to_wkb(shapely.set_srid(shape, 0 if plane else _WGS84), include_srid=True)
