"""The shapes of zones: what is valid, what is redrawn, and what may not mean what its author did."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from cepdb.files import cells, columns, geometry, points
from cepdb.files.source import Origin, quoted
from cepdb.space import redraw, space_for

_AREAS = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)
_FARTHEST_EAST = 540  # A web map shows the world once more on each side.


def are_plain(origin: Origin, values: Sequence[Any]) -> list[bool]:
    """Which are Shapely areas that `checked` would leave as they are. Finding that out for many at once is quick."""
    shapes = np.array([value if isinstance(value, BaseGeometry) else None for value in values], dtype=object)
    west, south, east, north = shapely.bounds(shapes).T
    plain = np.isin(shapely.get_type_id(shapes), _AREAS) & np.isin(shapely.get_srid(shapes), (0, 4326))
    plain &= ~shapely.has_z(shapes) & ~shapely.has_m(shapes) & np.isfinite(west) & shapely.is_valid(shapes)
    if not origin.options.plane:
        plain &= (west >= -180) & (east <= 180) & (south >= -90) & (north <= 90) & (east - west <= 180)
        plain &= origin.options.zone_edges != "spherical"
    return list(plain.tolist())


def checked(origin: Origin, name: str, value: Any, attrs: dict[str, Any]) -> BaseGeometry:
    """A zone's shape as it is stored. Raises ValueError."""
    options = origin.options
    if value is None or (shape := geometry.parse(origin, value)).is_empty:
        raise ValueError("it has no geometry")
    shape = geometry.in_range(shape, True) if options.plane else _on_the_globe(origin, name, shape)
    shape = _valid(origin, name, shape, wraps=not options.plane)
    return shape if shapely.get_dimensions(shape) == 2 else _with_radius(origin, name, shape, attrs)


def _on_the_globe(origin: Origin, name: str, shape: BaseGeometry) -> BaseGeometry:
    (west, south, east, north), edges = shape.bounds, origin.options.zone_edges
    is_on_a_map = south >= -90 and north <= 90 and east - west <= 360
    if is_on_a_map and 180 + points.ROUNDING < max(east, -west) <= _FARTHEST_EAST:
        shape = redraw.brought_back(_valid(origin, name, shape, wraps=False))
        advice = "If its coordinates are metres on a floor plan, use --plane"
        origin.note(f"zone {name!r} lies past longitude 180, and is brought round the globe. {advice}", "past 180")
    shape = geometry.in_range(shape, False)
    if edges == "straight":
        return redraw.straight(shape)
    if edges == "spherical":
        return redraw.spherical(shape)
    if edges is None and redraw.has_long_edge(shape) and shape.is_valid:
        origin.note(
            f"zone {name!r} has an edge of more than 180° of longitude, which goes the short way, across the "
            "antimeridian. For the zone that a flat map shows, use --zone-edges straight. "
            "To confirm this one, use --zone-edges short",
            "long edge",
        )
    return redraw.closed_round_pole(shape)


def _valid(origin: Origin, name: str, shape: BaseGeometry, wraps: bool) -> BaseGeometry:
    if shape.is_valid or (reason := redraw.fault(shape) if wraps else shapely.is_valid_reason(shape)) is None:
        return shape
    if origin.options.invalid_zones != "repair":
        raise ValueError(f"{reason}, which --invalid-zones repair would mend")
    if (repaired := redraw.mended(shape, wraps)).is_empty:
        raise ValueError(f"{reason}, and repairing it leaves nothing")
    origin.note(f"repaired zone {name!r}: {reason}")
    return repaired


def _with_radius(origin: Origin, name: str, shape: BaseGeometry, attrs: dict[str, Any]) -> BaseGeometry:
    """A circle is often saved as its centre and a radius."""
    fields, given = columns.flattened(attrs), origin.options.zone_radius_column
    column = columns.chosen(list(fields), columns.RADIUS_NAMES, given, "zone-radius")
    if not given:
        if column or origin.remarks_on_points:
            advice = f"To give it a radius in metres, use --zone-radius-column {column or 'NAME'}"
            origin.note(f"zone {name!r} is a point or a line, with no area to be inside. {advice}", "no area")
        return shape
    metres = cells.as_number(fields[str(column)])
    if type(metres) not in (int, float) or not 0 < metres < math.inf:
        raise ValueError(f"its radius, {quoted(metres)}, is not a positive number of metres")
    space = space_for(origin.options.plane)
    centre = space.from_shapely(shape)
    if centre is None or (circle := space.buffer(centre, metres)) is None:
        raise ValueError(f"its radius, {metres}, is too small to draw")
    return space.to_shapely(circle)
