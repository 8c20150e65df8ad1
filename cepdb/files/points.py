"""Points, as the EWKB that PostGIS reads. Most files hold no other geometry, and so never import Shapely or NumPy."""

import math
import re
import struct
from functools import partial
from typing import Any

from cepdb.files.cells import AS_ASCII
from cepdb.files.columns import is_geojson
from cepdb.files.source import quoted

WGS84 = 4326
_POINT = struct.Struct("<BIIdd")
_POINT_WITH_SRID = 0x20000001
LIMITS = {False: (180, 90), True: (1e300, 1e300)}  # On the globe, and on a plane.
ROUNDING = 1e-9  # Exports and reprojections leave the edge of the world at 180.00000000000006.
SRIDS = {False: WGS84, True: 0}
_SIGNS = {"": 1, "e": 1, "east": 1, "w": -1, "west": -1}, {"": 1, "n": 1, "north": 1, "s": -1, "south": -1}
# A geo URI, or degrees as a phone writes them. Two bare numbers would not say which is the latitude.
LAT_LON = re.compile(r"(?:geo:|(?=.*°))(-?[\d.]+)°?, ?(-?[\d.]+)°?(?:[,;].*)?")
_DEGREES = re.compile(
    r"""\s*([a-z]*)\s*([-+]?)([\d.]+)\s*
    (?:[°º]\s*(?:([0-5]?\d(?:\.\d*)?)\s*['′’]\s*(?:([0-5]?\d(?:\.\d*)?)\s*(?:["″”]|'')\s*)?)?)?([a-z]*)\s*""",
    re.VERBOSE,
)


def is_one(value: Any) -> bool:
    """Whether a value is surely a geometry, whatever its column is called."""
    return is_geojson(value) or (type(value) is str and LAT_LON.fullmatch(value) is not None)


def point_ewkb(x: Any, y: Any, plane: bool) -> bytes:
    """The point whose coordinates are in two cells. Raises ValueError if they are impossible."""
    try:
        east = x if type(x) is float else _coordinate(x, _SIGNS[0])
        north = y if type(y) is float else _coordinate(y, _SIGNS[1])
    except (ValueError, OverflowError, KeyError):
        east = north = math.nan
    if not (abs(east) <= (widest := LIMITS[plane][0]) + ROUNDING and abs(north) <= LIMITS[plane][1]):
        raise ValueError(f"longitude {quoted(x)}, latitude {quoted(y)}".replace("'None'", "missing"))
    return _POINT.pack(1, _POINT_WITH_SRID, SRIDS[plane], max(-widest, min(east, widest)), north)


def points_ewkb(xs: list[Any], ys: list[Any], plane: bool) -> list[bytes] | None:
    """The same for many at once, if all are floats and none is impossible. Otherwise None."""
    for values, limit in zip((xs, ys), LIMITS[plane], strict=True):
        if {*map(type, values)} != {float} or math.isnan(sum(values)) or max(max(values), -min(values)) > limit:
            return None
    return list(map(partial(_POINT.pack, 1, _POINT_WITH_SRID, SRIDS[plane]), xs, ys))


def _coordinate(cell: Any, signs: dict[str, int]) -> float:
    # A coordinate has no thousands, so its comma is a decimal one whatever the rest of the file does.
    text = str(cell).replace(",", ".").translate(AS_ASCII).lower()
    if not (parts := _DEGREES.fullmatch(text[:100])):
        return float(text)
    before, sign, degrees, minutes, seconds, after = parts.groups("")
    size = float(degrees) + float(minutes or 0) / 60 + float(seconds or 0) / 3600
    return -size if signs[before + after] < 0 or sign == "-" else size
