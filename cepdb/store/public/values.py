"""Python values as text of no declared type, which PostgreSQL reads as whatever the argument is.

Text needs no adapter on the caller's connection, becomes a geometry wherever PostGIS is installed, and can be written
into an offline migration.
"""

import json
from collections.abc import Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum

import msgspec
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from cepdb.errors import CepdbError

_ENCODER = msgspec.json.Encoder(decimal_format="number")


def as_text(value: object) -> str | None:
    """Mappings become JSON, lists and tuples arrays, and geometries EWKB."""
    match value:
        case None:
            return None
        case str():
            if "\0" in value:
                raise CepdbError("PostgreSQL cannot store text that holds a NUL character")
            return value
        case int() | float():
            return str(value)
        case date():
            return value.isoformat()
        case timedelta():
            return f"{value.total_seconds():f} s"
        case Mapping():
            return as_json(value)
        case list() | tuple():
            return (
                "{" + ",".join('"' + str(item).replace("\\", r"\\").replace('"', r"\"") + '"' for item in value) + "}"
            )
        case BaseGeometry():
            return as_ewkb([value])[0]
    raise CepdbError(f"cepdb cannot take a value of type {type(value).__name__}")


def as_ewkb(shapes: list[BaseGeometry]) -> list[str]:
    """Hexadecimal EWKB for many at once, which is much faster than for each."""
    # An event that arrives without an SRID is rewritten, which is slow. On a plane, the SRID is ignored.
    srids = shapely.get_srid(shapes)
    srids[srids == 0] = 4326
    return [data.hex() for data in shapely.to_wkb(shapely.set_srid(shapes, srids), include_srid=True)]


def as_json(value: object) -> str:
    try:
        return _ENCODER.encode(plain(value)).decode()
    except (TypeError, ValueError, RecursionError) as error:
        raise CepdbError(f"the attributes cannot be written as JSON: {error}") from None


def plain(value: object) -> object:
    """What msgspec refuses, or would spell another way."""
    match value:
        case np.floating():
            return float(str(value))  # The digits that it prints with, however narrow it is.
        case np.datetime64():
            return plain(value.astype("datetime64[us]").item())
        case np.generic():
            return plain(value.item())
        case Enum():
            return plain(value.value)
        case str():
            return str.__str__(value)
        case Mapping():
            return {json.dumps(k) if k is None or type(k) is bool else plain(k): plain(v) for k, v in value.items()}
        case list() | tuple() | np.ndarray():
            return list(map(plain, value))
        case _ if type(value).__name__ in ("NAType", "NaTType"):  # What pandas has for a missing value.
            return None
        case date() | time():
            return value.isoformat()
        case Decimal() if not value.is_finite():
            return None
        case bytes() | bytearray() | memoryview() | Set() | timedelta():
            raise TypeError(f"a value of type {type(value).__name__} has no one form in JSON")
    return value
