"""Geometries from files: parsing, transforming, checking, and the EWKB that PostGIS reads."""

import json
import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, TypeVar, cast

import numpy as np
import shapely
from shapely.errors import ShapelyError
from shapely.geometry.base import BaseGeometry

from cepdb.files.points import LAT_LON, LIMITS, ROUNDING, SRIDS, WGS84, point_ewkb
from cepdb.files.source import Origin, quoted
from cepdb.space import space_for, wkb

_Shapes = TypeVar("_Shapes")
_PARTS = {"geometry", "geometries", "coordinates"}
_EWKT = re.compile(r"(?:\s*SRID\s*=\s*(\d+)\s*;)?(.*)", re.IGNORECASE | re.DOTALL)


def parse(origin: Origin, value: Any) -> BaseGeometry:
    """The flat geometry of GeoJSON, (E)WKT or (E)WKB, transformed if it names another system. Raises ValueError."""
    try:
        shape, crs = _parsed(value)
    except (ShapelyError, ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError):
        raise ValueError(f"{quoted(value)} is not a geometry") from None
    if (crs := None if crs in ("EPSG:0", f"EPSG:{WGS84}") else crs) and not origin.options.plane:
        _transform(crs, False)  # Its ValueError costs only this geometry, where `transformed` would refuse the file.
    return transformed(origin, shapely.force_2d(shape), crs)


def _parsed(value: Any) -> tuple[BaseGeometry, str | None]:
    if isinstance(value, str):
        if pair := LAT_LON.fullmatch(value):
            return shapely.Point(float(pair[2]), float(pair[1])), None
        if value.lstrip().startswith("{"):
            value = json.loads(value)
        elif value.startswith(("00", "01", "\\x")):
            value = bytes.fromhex(value.removeprefix("\\x"))
        else:
            srid, text = _EWKT.findall(value)[0]
            if text.count("(") > wkb.DEEPEST_NESTING and space_for(plane=True).from_wkt(text) is None:
                raise ValueError  # Nested so deeply, it would crash GEOS.
            with np.errstate(invalid="ignore", over="ignore"):
                return shapely.from_wkt(text), f"EPSG:{srid or 0}"
    if isinstance(value, dict):
        return shapely.geometry.shape(_flat(value)), crs_of(value)
    shape = wkb.read_any([value])[0] if isinstance(value, bytes) else value
    if not isinstance(shape, BaseGeometry):
        raise TypeError
    return shape, f"EPSG:{shapely.get_srid(shape)}"


def _flat(geojson: Any) -> Any:
    """A position may have a height and more, whatever its neighbours have."""
    if isinstance(geojson, dict):
        return geojson | {name: _flat(geojson[name]) for name in geojson.keys() & _PARTS}
    if geojson and isinstance(geojson[0], list | tuple | dict):
        return [_flat(member) for member in geojson if member]
    return geojson[:2]


def crs_of(geojson: dict[str, Any]) -> str | None:
    """GeoJSON from before 2016, and from GDAL and PostGIS still, may name a system other than the format's own."""
    match geojson.get("crs"):
        case {"properties": {"name": str(name)}}:
            return None if name.endswith(("CRS84", f":{WGS84}")) else name
        case {"properties": {"code": int(code)}}:
            return f"EPSG:{code}"
    return None


def transformed(origin: Origin, shapes: _Shapes, crs: str | None) -> _Shapes:
    """From this coordinate system to WGS 84, or on a plane to metres."""
    if not crs or crs == "EPSG:0":
        return shapes
    with origin.refusing(None):
        system, transform = _transform(crs, plane := origin.options.plane)
        if plane and system != (first := _transform(origin.options.met.setdefault("plane", crs), plane)[0]):
            raise ValueError(f"it is in {system.name} and other input in {first.name}, but a plane has one system")
    return cast(_Shapes, transform(shapes))


@lru_cache
def _transform(crs: str, plane: bool) -> tuple[Any, Callable[[Any], Any]]:
    import pyproj  # Slow to import, and few files need it.

    try:
        system = pyproj.CRS(crs).to_2d()
        if plane and system.is_geographic:
            raise ValueError(f"its coordinate system, {system.name}, is in degrees and not metres. Leave out --plane")
        if plane:
            metres = system.axis_info[0].unit_conversion_factor
            return system, partial(shapely.transform, transformation=lambda xy: xy * metres)
        if system.equals(WGS84, ignore_axis_order=True):
            return system, lambda shapes: shapes
        to_wgs84 = pyproj.Transformer.from_crs(system, WGS84, always_xy=True).transform
    except pyproj.exceptions.ProjError:
        target = "longitude and latitude, or with --plane into metres"
        raise ValueError(f"the coordinate system {quoted(crs)} cannot be turned into {target}") from None
    return system, partial(shapely.transform, transformation=lambda xy: np.column_stack(to_wgs84(*xy.T)))


def in_range(shape: BaseGeometry, plane: bool) -> BaseGeometry:
    """The shape, with rounding at the edge of the world put right. Raises ValueError for impossible coordinates."""
    reach, limit = np.abs(shapely.get_coordinates(shape)).max(axis=0, initial=0), np.array(LIMITS[plane])
    if not (reach <= limit + ROUNDING).all():
        cause = "a coordinate is not a number, or is beyond longitude ±180 or latitude ±90"
        raise ValueError(f"{cause} (for a floor plan, use --plane)")
    return shape if (reach <= limit).all() else shapely.transform(shape, lambda xy: np.clip(xy, -limit, limit))


def ewkb(origin: Origin, value: Any) -> bytes | None:
    """Any geometry that `parse` reads, or None for an empty one. Raises ValueError."""
    match value:
        case {"type": "Point", "coordinates": [x, y, *_]} if "crs" not in value:  # Usual, and quick.
            return point_ewkb(x, y, origin.options.plane)
    shape = in_range(parse(origin, value), plane := origin.options.plane)
    return None if shape.is_empty else with_srid(shape, plane)


def with_srid(shape: BaseGeometry, plane: bool) -> bytes:
    return shapely.to_wkb(shapely.set_srid(shape, SRIDS[plane]), include_srid=True)
